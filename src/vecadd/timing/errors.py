"""The ways in which measuring can fail."""


class CannotMeasure(RuntimeError):
    """This machine lacks something that a measurement needs."""


class WrongResult(RuntimeError):
    """A contender's result is not the reference's, so it was not timed."""

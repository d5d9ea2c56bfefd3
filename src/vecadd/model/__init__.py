"""A launch's time, predicted from its trace and a card's probes."""

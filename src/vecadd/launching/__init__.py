"""A `Launch`, and the places that it can go: the driver, the simulator, a child."""

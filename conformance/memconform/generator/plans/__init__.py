"""Fixed sequences of steps, for what a random walk would reach too late or never."""

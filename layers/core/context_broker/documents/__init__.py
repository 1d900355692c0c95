"""Documents that a user or a space owns, split into passages that windows can quote."""

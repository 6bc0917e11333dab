"""Evidence and priors: the two halves of every model."""

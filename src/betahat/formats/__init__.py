"""Files to and from data objects and results."""

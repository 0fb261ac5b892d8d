"""Finding methods, and asking them for their steps."""

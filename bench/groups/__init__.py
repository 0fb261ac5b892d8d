"""A module for each group of figures: its `TITLE`, and `measure(scratch)`, which yields rows."""

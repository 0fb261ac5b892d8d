"""Plans as data: what one says, how far it has come, and what is left of a step."""

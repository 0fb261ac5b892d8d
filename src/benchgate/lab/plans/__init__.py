"""Rehearsing plans, running them, and resuming them after a fault."""

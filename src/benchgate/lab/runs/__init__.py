"""Runs, from their synced intent to their final status and their history."""

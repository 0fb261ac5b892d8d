"""Checking a lab's existing protocol against a robot's ledger, and having the robot run it."""

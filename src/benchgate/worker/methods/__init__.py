"""Hosting a method: a typed function that gives the steps of a plan."""

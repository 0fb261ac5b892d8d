"""Drivers on PyLabRobot's front ends other than the liquid handler, one module to an instrument.

A module has the instrument's capabilities in one class, and a short subclass for each back end.
None imports PyLabRobot until it needs to, so that a simulated instance is described without it.
"""

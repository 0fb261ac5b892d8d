"""Back ends that stand in for instruments behind PyLabRobot's real front ends.

They take time, and raise where an instrument would refuse. Their figures are plausible for the
kind of instrument and belong to no model, so none is published as a limit.
"""

"""Instruments driven through PyLabRobot. No other package imports it."""

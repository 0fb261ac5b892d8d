"""Instruments driven through PyLabRobot. No other package imports it."""

from benchgate.drivers.pylabrobot.profile import PlrLabware, PlrOperation, PlrProfile, PlrStop
from benchgate.drivers.pylabrobot.profiled import PyLabRobotDriver
from benchgate.sdk import Limit

__all__ = ["Limit", "PlrLabware", "PlrOperation", "PlrProfile", "PlrStop", "PyLabRobotDriver"]

"""The arithmetic of schedules, which the scheduler and a running plan's timetable share."""

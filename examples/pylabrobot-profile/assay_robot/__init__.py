"""A lab's own PyLabRobot code, which knows nothing of benchgate. Its robot is simulated."""

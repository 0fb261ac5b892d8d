"""The lab's devices: their drivers, their state, the e-stop and recovery."""

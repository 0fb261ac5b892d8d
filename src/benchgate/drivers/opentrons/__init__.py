"""The OT-2 on Opentrons' own simulator, which runs in an environment and a process of its own."""

"""Running a lab's own PyLabRobot script on a STAR, as a plan of explicit strokes.

- `recording` has the script run in a confined process, whose program is in `recorder`.
- `matching` finds the script's labware on the lab's deck.
- `translation` writes the steps of the plan, which the planner then checks like any others.
"""

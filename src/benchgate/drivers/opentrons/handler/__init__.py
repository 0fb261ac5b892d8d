"""The driver `opentrons`: a Flex or an OT-2 as a liquid handler, with its gripper and modules."""

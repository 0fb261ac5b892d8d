"""A lab's own Opentrons protocols: reading them without a robot, and following one that runs.

A protocol passes through these modules in turn:

- `analysis` has Opentrons analyse it, in the confined process of `programs`, and gives `commands`.
- `replay` turns commands into `actions` for each channel, on the labware that `deck` follows.
- `loading` works out from those the moves, and what must be loaded, with no ledger.
- `booking` turns the actions into effects, against what the ledger says is in each well.
"""

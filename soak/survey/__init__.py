"""How many public Opentrons protocols we read, checked against a reading that is made apart."""

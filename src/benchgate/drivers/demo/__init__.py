"""The mock devices that SCP clients expect to find."""

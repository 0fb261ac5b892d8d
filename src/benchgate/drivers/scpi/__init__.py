"""Instruments that speak SCPI, through PyVISA. `lab.toml` describes each, with no code."""

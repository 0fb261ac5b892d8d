"""The record as tables: what happened, by whom, and to which labware and samples."""

"""Plate readings, and the concentrations that follow from them."""

"""Containers and their arithmetic. The live ledger, dry runs and drivers all use this one copy."""

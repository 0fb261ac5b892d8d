"""The ledger's part of the migration to format 2."""

SCRIPT = ""

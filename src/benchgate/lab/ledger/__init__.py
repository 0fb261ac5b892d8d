"""The live ledger: what is loaded, what it holds, and where that came from."""

"""The operator's console: pages over the same operations and roles as every other interface."""

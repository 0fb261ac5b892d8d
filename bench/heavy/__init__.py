"""The worst that a client can ask of a lab within its limits."""

"""Reaching a lab through its server: the Python client, and the MCP relay."""

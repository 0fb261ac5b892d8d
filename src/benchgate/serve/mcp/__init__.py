"""The MCP face, on the official SDK."""

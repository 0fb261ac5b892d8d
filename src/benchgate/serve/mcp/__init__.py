"""The MCP interface, on the official SDK."""

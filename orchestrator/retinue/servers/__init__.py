"""The MCP host. Only `connection` and the modules under it import the SDK, which is slow to load."""

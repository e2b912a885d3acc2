"""Tools: the catalogue and the enabled set, the meta tools, MCP servers and Lemon-Tools."""

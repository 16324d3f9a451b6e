"""`loopbox mcp`: loopbox as a tool of another agent's. That agent is trusted no more than a model in a box."""

"""The lab's interfaces. Each turns a protocol into calls of the gateway, and holds no rule."""

"""The faces of a lab. Each turns a protocol into calls of the handlers, and holds no rule."""

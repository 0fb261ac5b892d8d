"""The fleet: other benches' devices, reached over NATS. A lab with no `[fleet]` never loads this.

Each bench stays the only authority for its own devices. Calls are request-reply, which the broker
never stores; the directory is a key-value bucket; and each journal's events go to a stream.
"""

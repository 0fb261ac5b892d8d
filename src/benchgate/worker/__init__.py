"""Hosting drivers in processes of their own.

`process` is the server's end of a worker and `messages` is what passes between the two. The other
modules run inside the worker.
"""

"""Computing that needs a large library, such as a solver, in a process apart from the server."""

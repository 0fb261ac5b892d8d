"""What the benchmark runs in other processes, some of them in the environment of a peer."""

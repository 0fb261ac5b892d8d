"""The program that runs a script with no robot, and writes down what it would have one do."""

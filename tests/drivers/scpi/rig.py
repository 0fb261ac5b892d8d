"""What the tests of instruments on a VISA line share."""


def setting(bench, name, value):
    revision = bench.agent.inspect_device("device")["state_revision"]
    return bench.run(f"set_{name}", value=value, expected_revision=revision)

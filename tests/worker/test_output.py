import logging
import random

import pytest

from benchgate.worker.output import MAX_LINE, DriverOutput

PASSWORD = "sésame ouvre/toi"
KEY = "-----BEGIN KEY-----\nMIIEvQIBADANBg\n-----END KEY-----\n"


@pytest.fixture
def logged(monkeypatch, caplog):
    """Gives the log's messages for some reads of a worker's pipe."""
    monkeypatch.setenv("RIG_PASSWORD", PASSWORD)
    monkeypatch.setenv("RIG_KEY", KEY)
    caplog.set_level(logging.INFO)

    def read(*pieces):
        caplog.clear()
        output = DriverOutput("rig")
        output.loading({"login": {"password": {"env": "RIG_PASSWORD"}}})
        output.loading({"keys": [{"env": "RIG_KEY"}, {"env": "RIG_NOT_SET"}]})
        for piece in pieces:
            output.write(piece)
        output.close()
        return caplog.messages

    return read


def test_a_secret_is_masked_wherever_the_pipe_splits_it(logged):
    printed = f"as {PASSWORD}\n{KEY}sent {PASSWORD.encode()}".encode()
    for cut in range(len(printed)):
        text = "\n".join(logged(printed[:cut], printed[cut:]))
        assert text.replace("***\n***\n***", "***") in (
            "as ***\nsent b'***'",
            "as ***\n***\nsent b'***'",
        )


def test_a_line_without_end_is_logged_in_pieces_that_have_no_part_of_a_secret(logged):
    chance = random.Random(1)
    line = "".join("." * chance.randrange(40) + PASSWORD for _ in range(5000))
    printed = line.encode()
    messages = logged(*(printed[at : at + 997] for at in range(0, len(printed), 997)))
    assert "".join(messages) == line.replace(PASSWORD, "***")
    assert max(map(len, messages)) < 2 * MAX_LINE


def test_the_log_says_how_much_of_a_flood_was_left_out(logged):
    assert logged(b"x" * 1_999_999 + b"\n") == ["2000000 bytes of its output were left out"]

import base64
import html
import json
import random
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgate import Refusal
from benchgate.model.redaction import without_folders, without_secrets, without_tokens
from benchgate.model.refusal import Violation, not_found, violated

ENCODINGS = {
    "plain": str,
    "url": lambda text: quote(text, safe=""),
    "url path": quote,
    "url, twice": lambda text: quote(quote(text, safe="")),
    "form": quote_plus,
    "repr": lambda text: repr(text)[1:-1],
    "ascii": lambda text: ascii(text)[1:-1],
    "bytes": lambda text: repr(text.encode())[2:-1],
    "json": lambda text: json.dumps(text)[1:-1],
    "json with escaped slashes": lambda text: json.dumps(text)[1:-1].replace("/", r"\/"),
    "json as bytes": lambda text: repr(json.dumps(text).encode())[3:-2],
    "html": html.escape,
}
SECRETS = st.text("abXY09 /+&=%@'\"\\\té漢🧪", min_size=4, max_size=20).map("k{}w".format)


def token(seed):
    return "bg_" + base64.urlsafe_b64encode(random.Random(seed).randbytes(32)).decode()[:43]


@pytest.mark.parametrize("encoding", ENCODINGS)
@given(secret=SECRETS)
def test_a_secret_is_masked_however_it_is_quoted(encoding, secret):
    text = f"login <{ENCODINGS[encoding](secret)}> refused"
    assert without_secrets(text, [secret]) == "login <***> refused"


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@given(user=st.sampled_from(["", "a:", "al:", "ada:"]), secret=SECRETS)
def test_of_basic_authentication_only_the_user_is_left(encode, user, secret):
    header = encode(f"{user}{secret}".encode()).decode()
    of_the_user = header[: len(user) * 8 // 6]
    left, mask, rest = without_secrets(f"{header}.", [secret]).partition("***")
    assert (of_the_user.startswith(left), mask, rest) == (True, "***", ".")


def test_a_secret_that_contains_another_is_masked_whole():
    assert without_secrets("admin admin-sesame", ["admin", "admin-sesame", ""]) == "*** ***"


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (r"no C:\Program Files (x86)\Vendor\usb.dll here", "no usb.dll here"),
        ("'/home/ada/lab (copy) [2]/keys/a.pem'", "'a.pem'"),
        ("(see /home/o'brien/lab/a.log) or (/srv/b.log)", "(see a.log) or (b.log)"),
        (r"open('\\\\nas\\lab (old)\\a.csv')", "open('a.csv')"),
        ("5 uL/s (star/plate/A1)", "5 uL/s (star/plate/A1)"),
    ],
)
def test_a_path_is_cut_down_to_its_last_name(text, left):
    assert without_folders(text) == left


def test_tokens_are_masked_and_names_that_begin_like_them_are_not():
    assert {without_tokens(f"key-{token(seed)}-1 x") for seed in range(5000)} == {"key-bg_*** x"}
    assert without_tokens(token(0)[:-3]) == "bg_***"
    name = "bg_Subtracted_Plate_3_wellA1_Replicate_02_of_Monday"
    assert without_tokens(name) == name


@pytest.mark.parametrize("before", ["\b", "\x1b", "\nb"])
def test_json_is_still_json_with_its_tokens_masked(before):
    assert json.loads(without_tokens(json.dumps(before + token(0)[1:]))) == f"{before}g_***"


@pytest.mark.parametrize(
    "refusal",
    [
        Refusal("forbidden", f"No {token(0)}.", sent={token(0): [token(0)]}),
        not_found("unknown_run", "run_id", "x" * 165 + token(0), []),
        violated("invalid_arguments", [Violation((token(0),), "it is wrong", token(0))]),
    ],
    ids=lambda refusal: refusal.code,
)
def test_a_refusal_does_not_echo_a_token(refusal):
    assert token(0)[3:12] not in f"{refusal} {refusal.error}"

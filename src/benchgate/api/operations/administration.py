"""Callers, tokens and the server's life."""

from benchgate.api import params, results
from benchgate.api.operations.entry import Operation
from benchgate.model.audit import Token
from benchgate.model.roles import Caller

ENTRIES = (
    Operation(
        "describe_caller",
        params.Nothing,
        Caller,
        "viewer",
        "reads",
        "Get your own name and role.",
        tool=False,
    ),
    Operation(
        "create_sign_in_link",
        params.Nothing,
        results.SignInLink,
        "viewer",
        "repeatable",
        "Make a link that signs one browser in to the console as you. Its path follows the lab's "
        "URL.",
        tool=False,
    ),
    Operation(
        "create_token",
        params.CreateToken,
        results.NewToken,
        "operator",
        "acts",
        "Make a token. Its secret is shown this once.",
    ),
    Operation(
        "list_tokens",
        params.Nothing,
        results.Tokens,
        "operator",
        "reads",
        "List the tokens in use.",
    ),
    Operation(
        "revoke_token",
        params.OneToken,
        Token,
        "operator",
        "acts",
        "Revoke a token, for open connections too.",
    ),
    Operation(
        "reload",
        params.Nothing,
        results.Reloaded,
        "operator",
        "repeatable",
        "Read lab.toml again, and reopen the devices that changed and are idle. A bad file "
        "changes nothing.",
    ),
    Operation(
        "shutdown",
        params.Shutdown,
        results.ShuttingDown,
        "operator",
        "acts",
        "Refuse new work, and end the server once active runs finish. With `now`, stop them first.",
    ),
)

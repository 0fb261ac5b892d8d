"""The `benchgate` command. It imports only the command that it was asked for."""

import os
import sys
from importlib import import_module

from benchgate.cli.usage import parse
from benchgate.client.attach import NotAttached
from benchgate.config.folder import ConfigError


def main(argv: list[str] | None = None) -> int:
    """Run a command. The exit code is 0 if done, 1 if refused or failed, and 2 for wrong usage."""
    given = parse(sys.argv[1:] if argv is None else argv)
    module, _, function = given.handler.partition(":")
    try:
        code: int = getattr(import_module(f"benchgate.cli.{module}"), function)(given)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        from benchgate.cli.output import complain
        from benchgate.model.refusal import Refusal

        if isinstance(error, Refusal):
            complain(given, error)
        elif isinstance(error, NotAttached):
            complain(given, Refusal(error.code, str(error)))
        elif isinstance(error, ConfigError | OSError):
            complain(given, Refusal("invalid_configuration", str(error)))
        else:
            raise
        return 1
    return code

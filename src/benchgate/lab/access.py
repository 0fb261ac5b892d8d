"""Tokens, and the one place where a caller's role is checked."""

import hashlib
import secrets
from collections.abc import Callable

from msgspec.structs import replace

from benchgate.api.operations import Operation
from benchgate.api.params import CreateToken
from benchgate.api.results import NewToken
from benchgate.config.folder import LabFolder
from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.journal.writer import Change, StorageFailed
from benchgate.model.audit import Token
from benchgate.model.refusal import Refusal, not_found, violated
from benchgate.model.roles import SERVER, Caller, Role
from benchgate.model.shapes import Misshapen, shaped
from benchgate.platform import now

LOCAL_AGENT = Caller("local-agent", "agent")
LOCAL_CLI = "local-cli"
RECOVERY = "token-recovery"


class Access:
    """Two secrets are made at each start, for the lab's owner-only `server.json`."""

    def __init__(self, journal: Journal, has_hardware: Callable[[], bool]) -> None:
        self.agent_secret = _new_secret()
        self.cli_secret = _new_secret()
        self._agent_hash, self._cli_hash = _hashed(self.agent_secret), _hashed(self.cli_secret)
        self._journal = journal
        self._has_hardware = has_hardware
        self._tokens = journal.tokens()
        self._being_made: list[Token] = []

    def identify(self, secret: str) -> Caller:
        """Who holds a secret, as of now. Raises `Refusal`."""
        key = _hashed(secret)
        if key == self._agent_hash:
            return LOCAL_AGENT
        if key == self._cli_hash:
            return Caller(LOCAL_CLI, "agent" if self._has_hardware() else "operator")
        token = self._tokens.get(key)
        if token is None or token.revoked_at:
            message = "The token is not valid. An operator makes one with `benchgate token create`."
            raise Refusal("forbidden", message, reason="bad_token")
        return Caller(token.name, token.role)

    def authorise(self, caller: Caller, operation: Operation) -> None:
        """Raises `Refusal`."""
        if caller.ranks_as(operation.role):
            return
        advice = f"Ask someone who has the {operation.role} role."
        tokens = (*self._tokens.values(), *self._being_made)
        # Revoked tokens count too, or revoking the last would let anyone local make the next.
        first_needed = not any(token.role == "operator" for token in tokens)
        if caller.name == LOCAL_CLI:
            if first_needed and operation.name in ("create_token", "list_tokens"):
                return
            advice = "This lab has hardware, so it takes an operator's token, in BENCHGATE_TOKEN."
            if first_needed:
                advice += " Make the first with `benchgate token create NAME --role operator`."
        raise Refusal(
            "forbidden",
            f"{operation.name} needs the {operation.role} role, and {caller.name} is "
            f"{'a' if caller.role == 'viewer' else 'an'} {caller.role}. {advice}",
            reason="role",
            role=caller.role,
            required_role=operation.role,
            operator_token_exists=not first_needed,
        )

    def listed(self) -> list[Token]:
        return sorted(self._in_use().values(), key=lambda token: token.created_at)

    async def create(self, name: str, role: Role, actor: str, *also: Change) -> NewToken:
        others = (*self._in_use().values(), *self._being_made)
        taken = {LOCAL_AGENT.name, LOCAL_CLI, RECOVERY, SERVER, *(token.name for token in others)}
        if name.casefold() in map(str.casefold, taken):
            message = f"The name {name!r} is taken. Choose another, or revoke that token first."
            raise Refusal("invalid_arguments", message, path=["name"])
        secret, token = _new_secret(), Token(name, role, actor, now())
        self._being_made.append(token)
        try:
            event = changes.event("token.created", actor, name=name, role=role)
            await self._journal.commit(*also, changes.token_changed(_hashed(secret), token), event)
        finally:
            self._being_made.remove(token)
        self._tokens[_hashed(secret)] = token
        return NewToken(name, role, secret)

    async def revoke(self, name: str, actor: str) -> Token:
        keys = {token.name: key for key, token in self._in_use().items()}
        if name not in keys:
            raise not_found("unknown_token", "name", name, keys)
        self._journal.keep(*self._revoked(keys[name], actor))  # It holds even if the disk is full.
        await self._journal.commit()
        return self._tokens[keys[name]]

    async def recover(self, name: str) -> NewToken:
        """Replace every operator token with one new one."""
        lost = [key for key, token in self._in_use().items() if token.role == "operator"]
        revoked = [change for key in lost for change in self._revoked(key, RECOVERY)]
        return await self.create(name, "operator", RECOVERY, *revoked)

    def _revoked(self, key: str, actor: str) -> tuple[Change, Change]:
        token = self._tokens[key] = replace(self._tokens[key], revoked_at=now())
        return changes.token_changed(key, token), changes.event(
            "token.revoked", actor, name=token.name
        )

    def _in_use(self) -> dict[str, Token]:
        return {key: token for key, token in self._tokens.items() if not token.revoked_at}


async def recover_operator(folder: LabFolder, name: str) -> NewToken:
    """`Access.recover`, for a lab whose server is stopped and whose lock the caller holds."""
    journal = Journal(folder.journal)
    try:
        checked = shaped({"name": name, "role": "operator"}, CreateToken)
        return await Access(journal, lambda: True).recover(checked.name)
    except Misshapen as error:
        raise violated("invalid_arguments", [error.violation]) from None
    except StorageFailed as error:
        raise Refusal("storage_failed", f"The journal cannot be written: {error}.") from None
    finally:
        await journal.close()


def _new_secret() -> str:
    return f"bg_{secrets.token_urlsafe(32)}"


def _hashed(secret: str) -> str:
    """A plain hash is enough for 256 random bits, and a lookup by hash leaks nothing by timing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()

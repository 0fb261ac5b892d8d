"""Tokens: who holds them, what their roles allow, and keeping them out of the record."""

import asyncio
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from benchgate.api.administration import CreateToken, NewToken, SignInLink
from benchgate.api.operation import Operation
from benchgate.config.folder import LabFolder
from benchgate.journal import changes
from benchgate.journal.journal import Journal
from benchgate.journal.kinds import Change
from benchgate.journal.reader import Reader
from benchgate.journal.sqlite import StorageFailed
from benchgate.lab.access.sign_ins import LINK_S, Browser, SignIns, hashed, new_secret
from benchgate.lab.computing import off_loop
from benchgate.model import chunked_json
from benchgate.model.audit import Token
from benchgate.model.blockers import Remedy
from benchgate.model.redaction import TOKEN_LENGTH, TOKEN_PREFIX, tokens_in
from benchgate.model.refusal import MAX_CHOICES, Refusal, not_found, violated
from benchgate.model.roles import LOCAL_CLI, SERVER, Caller, Role
from benchgate.model.shapes import ShapeError, parse_as
from benchgate.platform import now

LOCAL_AGENT = Caller("local-agent", "agent")
RECOVERY = "token-recovery"
_PREFIX = TOKEN_PREFIX.encode()
_SEARCHED_PER_TURN = 16 * 1024


class Tokens:
    """The stored tokens, and two local ones that each start makes for `server.json`."""

    def __init__(self, journal: Journal, has_hardware: Callable[[], bool]) -> None:
        self.agent_secret = new_secret()
        self.cli_secret = new_secret()
        self.sign_ins = SignIns(journal)
        self._local_holders = {
            hashed(self.agent_secret): LOCAL_AGENT.name,
            hashed(self.cli_secret): LOCAL_CLI,
        }
        self._journal = journal
        self._has_hardware = has_hardware
        self._tokens = journal.read_blocking(Reader.tokens)
        self._being_made: list[Token] = []

    def identify(self, credential: str | Browser) -> Caller:
        """The caller who holds a token or is signed in. Raises `Refusal`."""
        if isinstance(credential, Browser):
            if caller := self._caller(self.sign_ins.holder_of(credential)):
                return caller
            message = "This browser is not signed in. Get a link that signs it in."
            remedy = Remedy("create_sign_in_link")
        else:
            if caller := self._caller(self._holder_of(credential)):
                return caller
            message = "The token is not valid. An operator can make one."
            remedy = Remedy("create_token")
        raise Refusal("forbidden", message, reason="bad_token", remedy=remedy)

    def invite(self, caller: Caller) -> SignInLink:
        """Make a link that signs a browser in as the caller. Raises `Refusal`."""
        holder = self._keys_by_name().get(caller.name, caller.name)
        if self._caller(holder) != caller:  # A caller from elsewhere may have the same name.
            raise Refusal("forbidden", "Only the holder of one of this lab's tokens can sign in.")
        code = self.sign_ins.invite(holder)
        # A browser never sends a fragment, so no proxy logs the code and no preview spends it.
        return SignInLink(f"/sign-in#{code}", caller.name, caller.role, LINK_S)

    async def sign_in(self, secret: str) -> Browser:
        """Sign a browser in, with a link's code or with a token. Raises `Refusal`."""
        holder = self.sign_ins.redeem(secret) or self._holder_of(secret)
        if (caller := self._caller(holder)) is None:
            message = (
                "That link or token is not valid. A link works once, within "
                f"{LINK_S // 60} minutes. Get a new one."
            )
            remedy = Remedy("create_sign_in_link")
            raise Refusal("forbidden", message, reason="bad_token", remedy=remedy)
        return await self.sign_ins.begin(holder, caller.name)

    async def sign_out(self, browser: Browser) -> None:
        """Raises `Refusal`."""
        await self.sign_ins.end(browser, self.identify(browser).name)

    def authorise(self, caller: Caller, operation: Operation) -> None:
        """Raises `Refusal` unless the caller's role is enough.

        The one exception lets the local command line make tokens until an operator has one.
        """
        if caller.ranks_as(operation.role):
            return
        advice, details = f"Ask someone who has the {operation.role} role.", {}
        tokens = (*self._tokens.values(), *self._being_made)
        # Revoked tokens count too, or revoking the last would let anyone local make the next.
        first_needed = not any(token.role == "operator" for token in tokens)
        if caller.name == LOCAL_CLI:
            if first_needed and operation.name in ("create_token", "list_tokens"):
                return
            advice = "This lab has hardware, so it takes an operator's token, in BENCHGATE_TOKEN."
            if first_needed:
                advice += " Make the first."
                details["remedy"] = Remedy("create_token", None, {"role": "operator"}, ("name",))
        raise Refusal(
            "forbidden",
            f"{operation.name} needs the {operation.role} role, and {caller.name} is "
            f"{'a' if caller.role == 'viewer' else 'an'} {caller.role}. {advice}",
            reason="role",
            role=caller.role,
            required_role=operation.role,
            operator_token_exists=not first_needed,
            **details,
        )

    def listed(self) -> list[Token]:
        return sorted(self._in_use().values(), key=lambda token: token.created_at)

    async def create(self, name: str, role: Role, actor: str, *also: Change) -> NewToken:
        others = (*self._in_use().values(), *self._being_made)
        taken = {LOCAL_AGENT.name, LOCAL_CLI, RECOVERY, SERVER, *(token.name for token in others)}
        if name.casefold() in map(str.casefold, taken):
            message = f"The name {name!r} is taken. Choose another, or revoke that token first."
            raise Refusal("invalid_arguments", message, path=["name"])
        secret, token = new_secret(), Token(name, role, actor, now())
        self._being_made.append(token)
        try:
            event = changes.event("token.created", actor, name=name, role=role)
            await self._journal.commit(*also, changes.token_changed(hashed(secret), token), event)
        finally:
            self._being_made.remove(token)
        self._tokens[hashed(secret)] = token
        return NewToken(name, role, secret)

    async def revoke(self, name_or_token: str, actor: str) -> Token:
        """Revoke a token by its name or its value. Raises `Refusal`."""
        key = self._key_to_revoke(name_or_token)
        # In this order, the token stops working even if the disk is full.
        self._journal.write_soon(*self._revoked(key, actor))
        await self._journal.commit()
        return self._tokens[key]

    async def recover(self, name: str) -> NewToken:
        """Replace every operator token with one new one."""
        lost = [key for key, token in self._in_use().items() if token.role == "operator"]
        revoked = [change for key in lost for change in self._revoked(key, RECOVERY)]
        return await self.create(name, "operator", RECOVERY, *revoked)

    def _key_to_revoke(self, given: str) -> str:
        keys = self._keys_by_name()
        if given in keys:
            return keys[given]
        if (secret := next(tokens_in(given[:1000]), None)) is None:
            raise not_found("unknown_token", "name", given, keys)
        if (key := hashed(secret)) in self._in_use():
            return key
        if key in self._tokens:
            message = f"That token, of {self._tokens[key].name}, has already been revoked."
        elif key in self._local_holders:
            message = "That token is from server.json. Restart the server, which replaces it."
        else:
            message = "No token of this lab has that value. Give the token's name instead."
        raise Refusal("unknown_token", message, choices=list(keys)[:MAX_CHOICES])

    def _holder_of(self, secret: str) -> str:
        """A local caller's name, or else the hash by which a token is known."""
        key = hashed(secret)
        return self._local_holders.get(key, key)

    def _caller(self, holder: str | None) -> Caller | None:
        if holder == LOCAL_AGENT.name:
            return LOCAL_AGENT
        if holder == LOCAL_CLI:
            return Caller(LOCAL_CLI, "agent" if self._has_hardware() else "operator")
        token = self._tokens.get(holder or "")
        return Caller(token.name, token.role) if token and not token.revoked_at else None

    def _revoked(self, key: str, actor: str) -> tuple[Change, Change]:
        token = self._tokens[key] = replace(self._tokens[key], revoked_at=now())
        event = changes.event("token.revoked", actor, name=token.name)
        return changes.token_changed(key, token), event

    def _keys_by_name(self) -> dict[str, str]:
        return {token.name: key for key, token in self._in_use().items()}

    def _in_use(self) -> dict[str, Token]:
        return {key: token for key, token in self._tokens.items() if not token.revoked_at}


async def refuse_tokens(operation: str, arguments: object, *, big: bool) -> None:
    """Raises `Refusal` if a token was typed into a request, where others would get to read it.

    Masking it would change what an instrument is sent. A stop is never refused, so its reason is
    masked instead, and `revoke_token` takes a token without recording it.
    """
    if operation in ("emergency_stop", "revoke_token"):
        return
    if big:
        encoded = await off_loop(chunked_json.encode, arguments)
    elif _PREFIX not in (encoded := msgspec.json.encode(arguments)):
        return
    for start in range(0, len(encoded), _SEARCHED_PER_TURN):
        if start:
            await asyncio.sleep(0)
        piece = encoded[start : start + _SEARCHED_PER_TURN + TOKEN_LENGTH]
        if any(tokens_in(piece.decode(errors="replace"))):
            message = (
                "The request has a token or a sign-in code in it, which others could read in the "
                "record. Send it again without that."
            )
            raise Refusal("invalid_arguments", message, path=[], reason="token_in_request")


async def recover_operator(folder: LabFolder, name: str) -> NewToken:
    """`Tokens.recover`, for a lab whose server is stopped and whose lock the caller holds."""
    await refuse_tokens("create_token", name, big=False)
    journal = Journal(folder.journal)
    try:
        checked = parse_as({"name": name, "role": "operator"}, CreateToken)
        return await Tokens(journal, lambda: True).recover(checked.name)
    except ShapeError as error:
        raise violated("invalid_arguments", [error.violation]) from None
    except StorageFailed as error:
        raise Refusal("storage_failed", f"The journal cannot be written: {error}.") from None
    finally:
        await journal.close()

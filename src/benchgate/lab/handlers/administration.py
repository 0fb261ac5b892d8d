"""The operations on callers, tokens and the server's life."""

from benchgate.api.administration import (
    CreateToken,
    NewToken,
    OneToken,
    Reloaded,
    Shutdown,
    ShuttingDown,
    SignInLink,
    Tokens,
)
from benchgate.api.operation import Nothing
from benchgate.config.folder import ConfigError
from benchgate.config.labfile import read_lab
from benchgate.lab.lab import Lab
from benchgate.model.audit import Token
from benchgate.model.refusal import Refusal
from benchgate.model.roles import Caller


class AdministrationHandlers:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    async def describe_caller(self, caller: Caller, given: Nothing) -> Caller:
        return caller

    async def create_sign_in_link(self, caller: Caller, given: Nothing) -> SignInLink:
        return self._lab.access.invite(caller)

    async def create_token(self, caller: Caller, given: CreateToken) -> NewToken:
        return await self._lab.access.create(given.name, given.role, caller.name)

    async def list_tokens(self, _: Caller, given: Nothing) -> Tokens:
        return Tokens(self._lab.access.listed())

    async def revoke_token(self, caller: Caller, given: OneToken) -> Token:
        return await self._lab.access.revoke(given.name, caller.name)

    async def reload(self, caller: Caller, given: Nothing) -> Reloaded:
        try:
            return await self._lab.reload(read_lab(self._lab.services.folder), caller.name)
        except ConfigError as error:
            raise Refusal("invalid_configuration", f"{error} Nothing was changed.") from None

    async def shutdown(self, caller: Caller, given: Shutdown) -> ShuttingDown:
        self._lab.shut_down(caller.name, now=given.now)
        return ShuttingDown(self._lab.active_run_ids())

"""One tool of a driver's own: a question that it answers outside any run."""

from collections.abc import Callable
from typing import Any

from benchgate.model.data import JsonObject
from benchgate.model.manifest import Tool, ToolAnswer
from benchgate.sdk import Failed
from benchgate.sdk.declarations import ToolDeclaration
from benchgate.worker.hosted_capability import check_deadline, description_of
from benchgate.worker.lanes import Lanes
from benchgate.worker.outcomes import error_of, plain, refusing
from benchgate.worker.signature import signature_of


class ToolMethod:
    """Raises `TypeError` or `ValueError` for a declaration that cannot be published."""

    def __init__(
        self, name: str, function: Callable[..., Any], declaration: ToolDeclaration
    ) -> None:
        check_deadline(declaration.deadline_s)
        self._function = function
        self._signature = signature_of(name, function, takes_run=False)
        self.tool = Tool(
            name=name,
            description=description_of(function),
            input_schema=self._signature.input_schema,
            outline_depth=declaration.outline_depth,
            read_only=declaration.read_only,
            deadline_s=declaration.deadline_s,
        )

    def answer(self, arguments: JsonObject, lanes: Lanes) -> ToolAnswer:
        """Raises `Refusal`, and a `Failed` that has no result."""
        typed = self._signature.typed(arguments)
        try:
            with refusing():
                result, error = lanes.call(self._function, **typed), None
        except Failed as failed:
            if failed.result is None:
                raise
            result, error = failed.result, error_of(failed)
        if not isinstance(result := plain(result), dict):
            raise TypeError("a tool must return a model or a dict")
        return ToolAnswer(result, error)

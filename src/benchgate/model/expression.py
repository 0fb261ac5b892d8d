"""The expressions of constraints: checked when a driver loads, and evaluated exactly."""

import ast
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from simpleeval import InvalidExpression, SimpleEval

_MAX_NODES = 400
"""Few enough that no expression is too deep to evaluate."""
_TOO_LONG = "the expression is too long. Write it as several"
_FUNCTIONS = {"abs": abs, "min": min, "max": max, "sum": sum, "len": lambda of: Decimal(len(of))}
_GRAMMAR = (
    *(ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not, ast.USub, ast.IfExp),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Mod),
    *(ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Is, ast.IsNot),
    *(ast.Call, ast.Name, ast.Attribute, ast.Constant, ast.Load),
)


class Unevaluable(ValueError):
    """An expression that has no value for the names given, as when one of them is not known."""


class Expression:
    """Arithmetic, comparisons and logic over dotted names. Anything else is a `ValueError`."""

    def __init__(self, text: str) -> None:
        self.text = text
        try:
            self._tree = ast.parse(text.strip(), mode="eval").body
        except SyntaxError as error:
            raise ValueError(error.msg) from None
        except (MemoryError, RecursionError):  # How Python's parser says that it is too deep.
            raise ValueError(_TOO_LONG) from None
        for count, node in enumerate(ast.walk(self._tree)):
            if count == _MAX_NODES:
                raise ValueError(_TOO_LONG)
            if not isinstance(node, _GRAMMAR):
                raise ValueError(f"an expression cannot use {type(node).__name__}")
        self.names = list(dict.fromkeys(_names(self._tree)))
        self._may_be_none = {
            node.left
            for node in ast.walk(self._tree)
            if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot)
        }

    @property
    def is_test(self) -> bool:
        """Whether it comes out true or false."""
        return _is_test(self._tree)

    def value(self, values: Mapping[str, Any]) -> Any:
        """The result, given a value for each of `names`. Raises `Unevaluable`.

        None is a value that is not known, so only `is` may look at it: `!=` would let it pass.
        """

        def look_up(node: ast.AST) -> Any:
            if (value := values[_dotted(node)]) is None and node not in self._may_be_none:
                raise ValueError(node)
            return _exactly(value)

        evaluator = SimpleEval(functions=_FUNCTIONS)  # One for each call, as threads share `self`.
        evaluator.nodes[ast.Constant] = lambda node: _exactly(node.value)
        evaluator.nodes[ast.Name] = evaluator.nodes[ast.Attribute] = look_up
        try:
            return evaluator.eval(self.text, self._tree)
        except (TypeError, ValueError, ArithmeticError, KeyError, InvalidExpression) as error:
            raise Unevaluable(type(error).__name__) from None


def _is_test(node: ast.AST) -> bool:
    match node:
        case ast.IfExp():
            return _is_test(node.body) and _is_test(node.orelse)
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()):
            return True
    return False


def _names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name | ast.Attribute):
        yield _dotted(node)
    elif isinstance(node, ast.Call):
        if _dotted(node.func) not in _FUNCTIONS:
            raise ValueError(f"the only functions are {', '.join(_FUNCTIONS)}")
        for argument in node.args:
            yield from _names(argument)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _names(child)


def _dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    if isinstance(node, ast.Name):
        return node.id
    raise ValueError("a dot can only follow a name")


def _exactly(value: Any) -> Any:
    """Numbers are decimals, since in floats 18 times 0.1 is more than 1.8."""
    if isinstance(value, list):
        return [_exactly(item) for item in value]
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return Decimal(str(value)) if is_number else value

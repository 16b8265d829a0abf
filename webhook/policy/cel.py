"""CEL as rules use it. Import this only where a rule has an expression: it is a large library."""

import operator
import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any

import msgspec
from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_math, ext_optional, ext_strings

from webhook.kube.quantity import parse_quantity
from webhook.policy.source import did_you_mean
from webhook.policy.syntax import PLACEHOLDER

Activation = Any

_T = cel.Type
_TEXTS = _T.Map(_T.STRING, _T.STRING)
# Dotted names are declared whole, so that a typo in one is found at load.
# Resources are doubles declared as dyn, so that they compare with 2 as well as with 2.0.
VARIABLES = {
    "object": _T.Map(_T.STRING, _T.DYN),
    "request.namespace": _T.STRING,
    "request.userInfo.username": _T.STRING,
    "request.userInfo.groups": _T.List(_T.STRING),
    "namespaceLabels": _TEXTS,
    "gpus": _T.DYN,
    "queue": _T.STRING,
    "user": _T.STRING,
    "priorityClass": _T.STRING,
    "preemptible": _T.BOOL,
    "gpuModel": _T.STRING,
    "gpuModels": _T.List(_T.STRING),
    "owners": _T.List(_T.Map(_T.STRING, _T.DYN)),
}

_COMPILE_ERROR = re.compile(r"<input>:(-?\d+):(-?\d+): (.*)")
_MIXED_ARITHMETIC = re.compile(r"'_[-+*/%]_' applied to '\((double, int|int, double)\)'")
_STATUS_CODE = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$| \(in container ''\)")
_LONGEST_QUOTE = 200


class ExpressionError(Exception):
    """An expression does not compile, or fails for this pod."""


def activation(variables: Mapping[str, Any]) -> Activation:
    """All of a pod's expressions share one, so that the pod is converted once."""
    return _environment().Activation(variables)


def holds(condition: str, variables: Activation) -> bool:
    result = _evaluated(condition, variables)
    if result.type() != _T.BOOL:
        raise ExpressionError(f"it gives a {result.type().name().lower()}, not true or false")
    return bool(result.value())


def rendered(message: str, variables: Activation) -> str:
    """The message with each `{{ expression }}` filled in, or left as it is if that fails."""

    def value_of(placeholder: re.Match[str]) -> str:
        try:
            text = _as_text(_evaluated(placeholder[1], variables).plain_value())
        except (ExpressionError, RuntimeError, TypeError):
            return placeholder[0]
        return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."

    return PLACEHOLDER.sub(value_of, message)


def check_condition(condition: str) -> None:
    result = _compiled(condition).return_type()
    if result not in (_T.BOOL, _T.DYN):
        raise ExpressionError(f"must give true or false, not a {result.name().lower()}")


def check_message(message: str) -> None:
    for expression in PLACEHOLDER.findall(message):
        _compiled(expression)
    if "{{" in PLACEHOLDER.sub("", message):
        raise ExpressionError("a {{ has no closing }}")


def _evaluated(expression: str, variables: Activation) -> Any:
    try:
        result = _compiled(expression).eval(variables)
        # The library returns an error as a value, and a truthy one.
        if result.type() == _T.ERROR:
            raise ExpressionError(_STATUS_CODE.sub("", str(result.value()))[:_LONGEST_QUOTE])
    except (RuntimeError, UnicodeError) as error:
        raise ExpressionError(_STATUS_CODE.sub("", str(error))[:_LONGEST_QUOTE]) from None
    return result


@lru_cache(maxsize=16384)
def _compiled(expression: str) -> Any:
    try:
        compiled = _environment().compile(expression)
    except (RuntimeError, TypeError) as error:
        raise ExpressionError(_explained(str(error))) from None
    _check_arithmetic(expression)
    return compiled


def _check_arithmetic(expression: str) -> None:
    """`gpus * 8` passes the type check, since amounts are dyn, but would fail on every pod."""
    try:
        _environment(strict=True).compile(expression)
    except RuntimeError as error:
        if _MIXED_ARITHMETIC.search(str(error)):
            raise ExpressionError("amounts are doubles: add a point, as in `* 8.0`") from None


def _explained(error: str) -> str:
    found = _COMPILE_ERROR.search(error)
    cause = _STATUS_CODE.sub("", found[3] if found else error)[:_LONGEST_QUOTE]
    if found and int(found[2]) > 0:
        cause += f" at {'' if found[1] == '1' else f'line {found[1]}, '}column {found[2]}"
    if name := re.match("undeclared reference to '(.*?)'", cause):
        dashed = re.search(rf"\.([\w-]+-{re.escape(name[1])})\b", error)
        hint = did_you_mean(name[1], [*VARIABLES, "quantity"])
        cause += f"; write ['{dashed[1]}'] for a key with a dash" if dashed else hint
    return cause


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_as_text, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if value is None or isinstance(value, bool | dict):
        return msgspec.json.encode(value, order="sorted").decode()
    return str(value)


@cache
def _environment(strict: bool = False) -> Any:
    extensions = [
        ext_bindings.ExtBindings(),
        ext_math.ExtMath(),
        ext_optional.ExtOptional(),
        ext_strings.ExtStrings(),
    ]
    amount = _T.DOUBLE if strict else _T.DYN
    amounts = [[_T.DOUBLE, _T.DOUBLE]]
    functions = [
        _function("quantity", _quantity, amount, [[_T.STRING], [_T.INT], [_T.DOUBLE]]),
        # As in Kubernetes' own CEL, so that its expressions carry over.
        _function("isLessThan", operator.lt, _T.BOOL, amounts, member=True),
        _function("isGreaterThan", operator.gt, _T.BOOL, amounts, member=True),
        _function("compareTo", lambda a, b: (a > b) - (a < b), _T.INT, amounts, member=True),
    ]
    variables = VARIABLES | {"gpus": amount}
    return cel.NewEnv(variables=variables, extensions=extensions, functions=functions)


def _function(
    name: str, body: Callable[..., Any], result: Any, forms: list[list[Any]], member: bool = False
) -> Any:
    overloads = [
        cel.Overload(f"{name}#{index}", result, parameters, is_member=member, impl=body)
        for index, parameters in enumerate(forms)
    ]
    return cel.FunctionDecl(name, overloads)


def _quantity(value: str | float) -> float:
    return float(parse_quantity(value))

"""Compares a value with its type: converts quoted numbers, drops nulls, reports the rest."""

import operator
import re
from functools import cache
from typing import Any

import msgspec
from msgspec import inspect

from webhook.policy.source import Document, DocumentError, FieldPath, Problem, did_you_mean, quoted

_LISTS = (inspect.ListType, inspect.VarTupleType, inspect.SetType, inspect.FrozenSetType)
_NUMBERS = (inspect.IntType, inspect.FloatType)
_SHAPES: dict[type | tuple[type, ...], tuple[str, tuple[type, ...]]] = {
    (inspect.StructType, inspect.DictType): ("a mapping", (dict,)),
    _LISTS: ("a list", (list,)),
    inspect.StrType: ("text", (str,)),
    inspect.BoolType: ("true or false", (bool,)),
    inspect.IntType: ("a whole number", (int,)),
    inspect.FloatType: ("a number", (int, float)),
    inspect.NoneType: ("", (type(None),)),
}
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})(\.[0-9]{1,18})?")
_MAX_PROBLEMS = 1000

_type_info = cache(inspect.type_info)


def coerce(document: Document, value: Any, into: Any, path: FieldPath) -> Any:
    """A copy of the value that msgspec can convert. Raises DocumentError."""
    coercer = _Coercer(document)
    coerced = coercer.coerce(value, _type_info(into), path)
    if coercer.problems:
        raise DocumentError(coercer.problems)
    return coerced


class _Coercer:
    def __init__(self, document: Document) -> None:
        self.problems: list[Problem] = []
        self._document = document

    def coerce(self, value: Any, wanted: inspect.Type, path: FieldPath) -> Any:
        options = _options(wanted)
        for candidate in (value, _unquoted(value)):
            if accepting := [option for option in options if _accepts(option, candidate)]:
                # Structs in one union are told apart by a tag, which msgspec checks.
                tagged = len(accepting) > 1 and isinstance(candidate, dict)
                return candidate if tagged else self._coerce_inside(candidate, accepting[0], path)
        self._report(path, self._mismatch(value, options, path))
        return value

    def _coerce_inside(self, value: Any, wanted: inspect.Type, path: FieldPath) -> Any:
        if isinstance(wanted, inspect.StructType):
            return self._coerce_struct(value, wanted, path)
        if isinstance(wanted, inspect.DictType):
            return {
                key: self.coerce(item, wanted.value_type, (*path, key))
                for key, item in value.items()
                if item is not None or isinstance(wanted.value_type, inspect.AnyType)
            }
        if isinstance(wanted, _LISTS):
            return [
                self.coerce(item, wanted.item_type, (*path, at)) for at, item in enumerate(value)
            ]
        if isinstance(wanted, _NUMBERS):
            for bound, holds, words in (
                (wanted.ge, operator.ge, "at least"),
                (wanted.gt, operator.gt, "more than"),
                (wanted.le, operator.le, "at most"),
            ):
                if bound is not None and not holds(value, bound):
                    self._report(path, f"must be {words} {bound}, not {value}")
        return value

    def _coerce_struct(self, value: Any, wanted: inspect.StructType, path: FieldPath) -> Any:
        fields = {field.encode_name: field for field in wanted.fields}
        coerced = {}
        for key, item in value.items():
            if key in fields:
                if item is not None:
                    coerced[key] = self.coerce(item, fields[key].type, (*path, key))
            elif key == wanted.tag_field:
                coerced[key] = item
            elif wanted.forbid_unknown_fields:
                hint = did_you_mean(key, fields) or _indentation_hint(key, wanted)
                self._report((*path, key), f"unknown field{hint}")
        for name, field in fields.items():
            if field.required and name not in coerced:
                self._report(path, f'"{name}" is required')
        return coerced

    def _mismatch(self, value: Any, options: list[inspect.Type], path: FieldPath) -> str:
        first = options[0]
        typed = self._document.location(*path).text or msgspec.json.encode(value).decode()
        if isinstance(first, inspect.LiteralType):
            choices = list(map(str, first.values))
            hint = did_you_mean(typed, choices)
            return f"must be one of {', '.join(choices)}, not {quoted(typed)}{hint}"
        wanted = " or ".join(filter(None, (_shape(option)[0] for option in options)))
        if len(options) > 2 and _accepts(first, ""):
            wanted = "a quantity such as 2, 500m or 16Gi"
        if value is None or isinstance(value, dict | list):
            found = "nothing" if value is None else "a list" if type(value) is list else "a mapping"
            return f"expected {wanted}, but found {found}"
        if wanted == "text":
            meaning = "a boolean" if isinstance(value, bool) else "a number"
            return f"expected text, but YAML reads {typed} as {meaning}; write {quoted(typed)}"
        hint = f"; write [{quoted(typed)}]" if wanted == "a list" else ""
        return f"expected {wanted}, but found {quoted(typed)}{hint}"

    def _report(self, path: FieldPath, cause: str) -> None:
        self.problems.append(self._document.problem(path, cause))
        if len(self.problems) >= _MAX_PROBLEMS:
            raise DocumentError(self.problems)


def _indentation_hint(key: str, wanted: inspect.StructType) -> str:
    """A field that is not indented enough lands beside the one that it belongs under."""
    for field in wanted.fields:
        inner = _options(field.type)[0]
        if isinstance(inner, inspect.StructType) and key in (f.encode_name for f in inner.fields):
            return f'; indent it under "{field.encode_name}"'
    return f"; the fields here are {', '.join(field.encode_name for field in wanted.fields)}"


def _options(wanted: inspect.Type) -> list[inspect.Type]:
    if isinstance(wanted, inspect.Metadata):
        return _options(wanted.type)
    if isinstance(wanted, inspect.UnionType):
        return [option for member in wanted.types for option in _options(member)]
    return [wanted]


def _shape(option: inspect.Type) -> tuple[str, tuple[type, ...]]:
    return next((shape for kind, shape in _SHAPES.items() if isinstance(option, kind)), ("", ()))


def _accepts(option: inspect.Type, value: object) -> bool:
    if isinstance(option, inspect.LiteralType):
        return value in option.values
    types = _shape(option)[1]
    return type(value) in types if types else True  # msgspec checks the rarer types itself.


def _unquoted(value: object) -> object:
    if not isinstance(value, str):
        return value
    if number := _NUMBER.fullmatch(value.strip()):
        return float(value) if number[2] else int(value)
    return {"true": True, "false": False}.get(value.lower(), value)

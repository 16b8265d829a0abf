"""What an unquoted YAML value means to kubectl, which differs from PyYAML.

`y` and `off` are booleans, `1e3` is a number, `010` is octal, and `1:30` and dates stay text.
"""

import math
import re

Scalar = str | int | float | bool | None


def _spellings(*words: str) -> list[str]:
    return [spell(word) for word in words for spell in (str.lower, str.title, str.upper)]


_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(_spellings("y", "yes", "true", "on"), True),
    **dict.fromkeys(_spellings("n", "no", "false", "off"), False),
    **dict.fromkeys(_spellings("", "~", "null"), None),
}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(0[0-7]*)|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_LONGEST_NUMBER = 400
_LARGEST_INTEGER = 2**63


def resolve(text: str) -> Scalar:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789" or len(text) > _LONGEST_NUMBER:
        return text
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(f"{text} is not a number that Kubernetes can store; put it in quotes")
    digits = text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        whole = int(digits, 8 if integer[2] else 0)
        if -_LARGEST_INTEGER <= whole < _LARGEST_INTEGER:
            return whole
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        # On its way through JSON, 2.0 becomes 2.
        return int(number) if number.is_integer() and abs(number) < _LARGEST_INTEGER else number
    return text

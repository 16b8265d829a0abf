"""Label selectors, and the node selectors that share their grammar."""

import re
from collections.abc import Mapping

from webhook.kube.meta import View

_INTEGER = re.compile(r"[-+]?[0-9]{1,63}")  # Python's `int` also accepts 12_4, and Go's does not.


class Requirement(View, frozen=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def holds_for(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case _:
                return len(self.values) == 1 and compares(value, self.operator, self.values[0])


class LabelSelector(View, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        equal = (Requirement(key, "In", (value,)) for key, value in self.match_labels.items())
        return (*equal, *self.match_expressions)

    def selects(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.holds_for(labels) for requirement in self.match_expressions
        )


def compares(value: str | None, operator: str, bound: str) -> bool:
    """Kubernetes' `Gt` and `Lt`, which hold only between integers."""
    if not (value and _INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound)):
        return False
    difference = int(value) - int(bound)
    return (operator == "Gt" and difference > 0) or (operator == "Lt" and difference < 0)

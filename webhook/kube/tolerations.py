"""Taints and tolerations."""

from webhook.kube.meta import View
from webhook.kube.selectors import compares


class Taint(View, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""


class Toleration(View, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("", "Equal"):
            return self.value == taint.value
        return self.operator == "Exists" or compares(taint.value, self.operator, self.value)

    def covers(self, other: "Toleration") -> bool:
        """Whether this tolerates every taint that the other does, so the other adds nothing."""
        if self.effect not in ("", other.effect) or self.key not in ("", other.key):
            return False
        if self.operator == "Exists":
            return True
        same_operator = (self.operator or "Equal") == (other.operator or "Equal")
        return same_operator and self.value == other.value

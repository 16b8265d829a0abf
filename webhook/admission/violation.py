"""One reason to refuse or to warn."""

import msgspec

from webhook.policy.documents import Mode


class Violation(msgspec.Struct, frozen=True):
    rule: str  # policy/rule, or a built-in check such as `quota`
    message: str
    mode: Mode = "Enforce"
    source: str = ""
    exception: str = ""  # the PolicyException that excuses it

    @property
    def denies(self) -> bool:
        return self.mode == "Enforce" and not self.exception

    @property
    def warns(self) -> bool:
        return self.mode == "Warn" and not self.exception

    def __str__(self) -> str:
        return f"{self.rule}: {self.message}"


class Problems:
    """Collects what the built-in checks find while one pod is resolved."""

    def __init__(self) -> None:
        self.violations: list[Violation] = []
        self.warnings: list[str] = []

    def deny(self, check: str, message: str) -> None:
        self.violations.append(Violation(check, message))

    def warn(self, message: str) -> None:
        self.warnings.append(message)

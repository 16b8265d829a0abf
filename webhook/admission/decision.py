"""What admission concludes."""

from collections.abc import Iterable

import msgspec

from webhook.admission.subject import Subject
from webhook.admission.violation import Violation
from webhook.quota.ledger import Reservation
from webhook.quota.usage import Shortfall


class Decision(msgspec.Struct, frozen=True):
    subjects: tuple[Subject, ...] = ()  # one for a pod, one per template for a workload
    violations: tuple[Violation, ...] = ()
    advice: tuple[str, ...] = ()  # warnings that come from no violated rule
    # Quota that the pod must still be granted; `allowed` is not final until then.
    reservation: Reservation | None = None
    shortfall: Shortfall | None = None

    @property
    def denials(self) -> list[Violation]:
        return [violation for violation in self.violations if violation.denies]

    @property
    def allowed(self) -> bool:
        return not self.denials

    @property
    def warnings(self) -> tuple[str, ...]:
        """One line each: the API server silently drops a warning that has a line break."""
        warned = [str(violation) for violation in self.violations if violation.warns]
        return tuple(" ".join(text.split()) for text in (*warned, *self.advice))


def apply_mode(violations: Iterable[Violation], enforcing: bool) -> tuple[Violation, ...]:
    """Under the Settings' Warn mode, whatever would deny only warns."""
    if enforcing:
        return tuple(violations)
    return tuple(
        msgspec.structs.replace(violation, mode="Warn") if violation.denies else violation
        for violation in violations
    )

"""Finds what is legal but wrong, across rules, queues and classes."""

from collections.abc import Sequence

from webhook.policy.assembly import assemble
from webhook.policy.entries import Entry
from webhook.policy.lint import names, queues, shadows
from webhook.policy.lint.finding import Finding
from webhook.policy.policy_set import PolicySet


def lint(entries: Sequence[Entry], shipped: PolicySet, now: float) -> list[Finding]:
    """`shipped` is what an install brings, which a folder may refer to without repeating it."""
    policies = assemble(entries)
    return sorted(
        {
            *queues.findings(entries, policies.queues),
            *shadows.findings(entries, policies),
            *names.findings(entries, policies, shipped, now),
        }
    )

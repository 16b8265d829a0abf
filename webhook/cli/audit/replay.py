from typing import TYPE_CHECKING

from webhook.cli.audit import reading as shared
from webhook.cli.options import Format, Output, Policies
from webhook.cli.terminal import note, print_json, print_table, say

if TYPE_CHECKING:
    from webhook.offline.replay import Change


def command(
    sources: shared.Sources,
    policies: Policies = None,
    since: shared.Since = None,
    until: shared.Until = None,
    namespaces: shared.Namespaces = None,
    queues: shared.Queues = None,
    output: Output = Format.TEXT,
) -> None:
    """Which recorded decisions a proposed policy would change.

    Bare pods that broke no rule are not on record. `gpuwarden scan` covers what runs now.

    \b
    Example:
      gpuwarden audit replay /var/log/gpuwarden --policies proposed/ --since 7d
    """
    from webhook.audit.query import select
    from webhook.kube.priority import PriorityClasses
    from webhook.offline.replay import replay
    from webhook.policy.loading import load_folder

    if policies is None:
        note("No --policies folder is named, so this is under the shipped policy.")
    proposed = load_folder(policies)
    # The other classes keep the values that they had when each record was made.
    classes = PriorityClasses.of(proposed.classes)
    wanted = shared.filter_of(since, until, namespaces=namespaces, queues=queues)
    with shared.reading(sources) as reader:
        result = replay(select(reader, wanted, with_lines=True), proposed, classes)
    if output is Format.JSON:
        print_json(result)
    else:
        if result.changes:
            headers = ("time", "was", "now", "user", "namespace", "workload", "rule", "count", "id")
            print_table(headers, map(_cells, result.changes))
        say(f"{result.changed:,} of {result.replayed:,} recorded decisions would change.")
    for blind in result.undecided:
        note(
            f"warning: {blind.rule} needs {', '.join(blind.needs)}, which records leave out."
            f" Assumed: {blind.assumed} (records: {blind.records:,})."
        )
    if result.not_replayable:
        note(
            "warning: changes to running pods, and pods too large to keep, cannot be replayed"
            f" (records: {result.not_replayable:,})."
        )


def _cells(change: "Change") -> tuple[object, ...]:
    rules = dict.fromkeys(each.rule for each in change.violations) or change.resolved
    return (
        *(shared.clock(change.time), change.was, change.now, change.person, change.namespace),
        *(change.workload, ",".join(rules), change.count, change.id),
    )

"""1,000 rules for other namespaces and 1,000 queues, against the shipped policy alone."""

from collections.abc import Iterator

from benchmarks.authoring import RULES, mixed_rules
from benchmarks.figures import Row, at_least
from benchmarks.stage import new_stage, queue, wait_for
from benchmarks.twins import throughput_rows
from webhook.policy.loading import load_folder

QUEUES = 1000


def run() -> Iterator[Row]:
    with new_stage() as large, new_stage() as small:
        large.create(mixed_rules())
        large.create_all(
            queue(f"team-{index}", namespaces=[f"team-{index}-*"]) for index in range(QUEUES)
        )
        with large.serving() as ours, small.serving() as theirs:
            loaded = f": {RULES + len(load_folder(None).rules)} rules"
            wait_for(f"{RULES} rules", lambda: loaded in ours.log.read_text())
            wait_for("the queues' status", large.has_reported_on_queues)
            yield from throughput_rows((large, ours), (small, theirs), "shipped", at_least(0.8))

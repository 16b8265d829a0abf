from pathlib import Path

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from tests.cluster.builders import queue
from webhook.kube.resources import Resources
from webhook.policy.loading import load_objects
from webhook.quota.ledger import Ledger, Reservation, decode_ledger, shortfalls

EMPTY = Ledger(version=1, epoch=1, settled={}, pending={})


def tree(parent_of_a="company"):
    leaves = [queue("a", 4, parent=parent_of_a), queue("b", 4, parent="company")]
    return load_objects([queue("company", 6), *leaves]).queues


def wanting(name, gpus):
    return Reservation("ns", "pod", name, Resources.of(gpu=gpus * 1000))


def levels(ledger, *wanted):
    return [each and each.level.name for each in shortfalls(ledger, tree(), wanted)]


def test_requests_are_served_in_order_and_refused_by_the_lowest_full_level():
    asked = [("a", 3), ("a", 2), ("b", 4), ("b", 3), ("a", 1)]
    wanted = [(str(uid), wanting(*each), False) for uid, each in enumerate(asked)]
    assert levels(EMPTY, *wanted) == [None, "a", "company", None, "company"]


def test_a_dry_run_takes_nothing_and_a_repeat_takes_nothing_more():
    four = wanting("a", 4)
    assert levels(EMPTY, ("1", four, True), ("2", four, False), ("2", four, False)) == [None] * 3
    assert levels(EMPTY.with_pending({"2": four}), ("2", four, False), ("3", four, True)) == [
        None,
        "a",
    ]


def test_use_follows_a_queue_to_its_new_parent():
    ledger = EMPTY.settled_to({"a": Resources.of(gpu=1000), "gone": Resources.of(gpu=5000)}, ())
    assert ledger.use(tree()) == {"a": Resources.of(gpu=1000), "company": Resources.of(gpu=1000)}
    assert ledger.use(tree(parent_of_a=None)) == {"a": Resources.of(gpu=1000)}


def test_a_full_gpu_quota_does_not_refuse_a_pod_that_asks_for_none():
    ledger = EMPTY.settled_to({"a": Resources.of(gpu=9000)}, ())
    assert levels(ledger, ("1", Reservation("ns", "pod", "a", Resources.of(cpu=1)), False)) == [
        None
    ]


@given(st.lists(st.lists(st.tuples(st.sampled_from("ab"), st.integers(1, 5)))))
def test_no_batching_passes_a_quota_or_refuses_what_would_still_fit(batches):
    ledger, queues, refused = EMPTY, tree(), []
    for number, batch in enumerate(batches):
        wanted = [(f"{number}.{n}", wanting(*each), False) for n, each in enumerate(batch)]
        for (uid, asked, _), short in zip(
            wanted, list(shortfalls(ledger, queues, wanted)), strict=True
        ):
            ledger = ledger if short else ledger.with_pending({uid: asked})
            refused += [asked] if short else []
    assert all(use.gpu <= queues.get(name).quota.gpu for name, use in ledger.use(queues).items())
    assert all(shortfalls(ledger, queues, [("again", asked, True) for asked in refused]))


def test_a_ledger_of_version_1_opens_whole():
    stored = (Path(__file__).parents[1] / "formats" / "ledger-v1.json").read_bytes()
    ledger = decode_ledger(stored)
    assert ledger.use(tree())["company"] == Resources.of(3000, 500, 2**30)
    assert msgspec.to_builtins(ledger) == msgspec.json.decode(stored)

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cluster.builders import queue
from webhook.policy.loading import load_objects
from webhook.quota.fair_share import FairShares


def shares(queues, gpus, demand, usage=None, k=1):
    tree = load_objects(queues).queues
    wanted = {name: round(asked * 1000) for name, asked in demand.items()}
    found = FairShares(tree, round(gpus * 1000), wanted, usage or {}, k)
    return {each.name: found.of(each) / 1000 for each in tree}


def test_shares_agree_with_kai_schedulers_own_cases(field):
    cases = json.loads((field / "vectors" / "fairshare.json").read_text())["cases"]
    assert len(cases) == 10
    for case in cases:
        given = case["queues"]
        queues = [
            queue(
                q["name"],
                q["quota"],
                q["limit"],
                parent=q["parent"],
                weight=q["weight"],
                priority=q["priority"],
            )
            for q in given
        ]
        parents = {q["parent"] for q in given}
        demand = {q["name"]: q["request"] for q in given if q["name"] not in parents}
        usage = {q["name"]: q["usage"] for q in given}
        found = shares(queues, case["total"], demand, usage, case["k"])
        assert found == case["shares"], case["id"]
        assert case["unassigned"] in (None, max(0, case["total"] - sum(found.values())))


@pytest.mark.parametrize(
    ("a", "b", "demand", "expected"),
    [
        ({}, {}, (9, 9), (5, 4)),
        ({}, {}, (2, 20), (2, 7)),
        ({}, {}, (0.428, 20), (0.428, 8.572)),
        ({"quota": 5}, {}, (9, 9), (7, 2)),
        ({"quota": -1}, {}, (12, 9), (12, 0)),
        ({"weight": 2}, {}, (9, 9), (6, 3)),
        ({"weight": 0, "quota": 1}, {}, (9, 3), (1, 3)),
        ({"limit": 1}, {}, (9, 9), (1, 8)),
        ({"quota": 1}, {"priority": 101}, (9, 9), (1, 8)),
    ],
)
def test_nine_gpus_are_divided_by_quota_then_priority_then_weight(a, b, demand, expected):
    found = shares([queue("a", **a), queue("b", **b)], 9, dict(zip("ab", demand, strict=True)))
    assert (found["a"], found["b"]) == expected


@pytest.mark.parametrize(("k", "expected"), [(0, 8), (1, 4), (2, 0), (50, 0)])
def test_past_usage_counts_for_more_with_a_higher_k(k, expected):
    found = shares([queue("a"), queue("b")], 16, {"a": 99, "b": 99}, {"a": 0.75, "b": 0.25}, k)
    assert found == {"a": expected, "b": 16 - expected}


def test_a_heavy_past_user_still_gets_what_no_one_else_wants():
    assert shares([queue("a"), queue("b")], 16, {"a": 99, "b": 1}, {"a": 1}, 9)["a"] == 15


_QUEUE = st.tuples(st.integers(0, 4), st.integers(1, 5), st.integers(0, 30), st.floats(0, 1))


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(_QUEUE, min_size=1, max_size=6), st.integers(0, 64), st.floats(0, 10))
def test_every_wanted_gpu_is_given_once_and_no_guarantee_is_cut(rows, gpus, k):
    named = {f"q{index}": row for index, row in enumerate(rows)}
    queues = [queue(name, quota, weight=weight) for name, (quota, weight, _, _) in named.items()]
    demand = {name: row[2] for name, row in named.items()}
    found = shares(queues, gpus, demand, {name: row[3] for name, row in named.items()}, k)
    guaranteed = {name: min(row[0], row[2]) for name, row in named.items()}
    assert all(guaranteed[name] <= found[name] <= demand[name] for name in named)
    assert sum(found.values()) == max(sum(guaranteed.values()), min(gpus, sum(demand.values())))

import json
from itertools import permutations
from pathlib import Path

from tests.cluster.builders import policy, queue
from webhook.policy.reading import read
from webhook.policy.stored import StoredResource, policy_of, resource_states

RULE = {"name": "r", "maximum": {"perPod": {"gpu": 1}}}
GOOD, BAD = policy("p", RULE), policy("p", RULE | {"mach": {}})


def after(*moments):
    """Each moment is all the resources that the cluster holds then."""
    states = {}
    for resources in moments:
        states = resource_states(map(StoredResource.of, resources), states)
    return states


def rules(states):
    return [rule.id for rule in policy_of(states).rules]


def parents(states):
    return {each.name: each.parent and each.parent.name for each in policy_of(states).queues}


def test_queues_may_arrive_in_any_order():
    for order in permutations([queue("a"), queue("b", parent="a"), queue("c", parent="b")]):
        states = after(order[:1], order[:2], order)
        assert parents(states) == {"a": None, "b": "a", "c": "b"}
        assert not any(each.problem for each in states.values())


def test_what_does_not_fit_is_left_out_alone_with_its_reason():
    states = after([queue("a"), queue("b", parent="gone"), queue("c", parent="b"), BAD])
    assert (parents(states), rules(states)) == ({"a": None}, [])
    assert states["Queue", "c"].problem == 'there is no queue "gone", the parent of "b"'
    assert 'did you mean "match"' in states["Policy", "p"].problem


def test_a_wrong_edit_keeps_the_last_valid_version():
    states = after([GOOD], [BAD], [BAD, queue("a")])
    assert (rules(states), states["Policy", "p"].reason) == (["p/r"], "Invalid")


def test_a_new_process_finds_the_last_valid_version_in_the_status():
    assert rules(after([BAD | {"status": {"lastValidSpec": json.dumps(GOOD["spec"])}}])) == ["p/r"]
    assert rules(after([BAD | {"status": {"lastValidSpec": "{"}}])) == []


def test_a_new_resource_of_the_same_name_inherits_nothing():
    assert rules(after([GOOD], [BAD | {"metadata": {"name": "p", "uid": "another"}}])) == []


def test_an_edit_that_makes_a_cycle_keeps_the_old_tree():
    child = queue("b", parent="a")
    states = after([queue("a"), child], [queue("a", parent="b"), child])
    assert parents(states) == {"a": None, "b": "a"}
    assert [each.reason for each in states.values()] == ["Misfit", ""]


def test_queues_are_ordered_by_age():
    young, old = (
        queue(name) | {"metadata": {"name": name, "creationTimestamp": f"{year}-01-01T00:00:00Z"}}
        for name, year in (("a", 2027), ("b", 2026))
    )
    assert list(parents(after([young, old]))) == ["b", "a"]


def test_resources_stored_as_version_1_still_load_whole():
    sample = Path(__file__).parents[1] / "formats" / "documents-v1.yaml"
    states = after([each.data for each in read(sample)])
    assert all(each.active for each in states.values())
    assert [name for (_, name), each in states.items() if each.problem] == ["slipped"]
    assert (len(rules(states)), parents(states)) == (7, {"lab": "top", "top": None})

import pytest

from tests.accounting.builders import at, bound, hours, prices
from tests.cluster.builders import queue
from webhook.accounting.meter import Run, charges_for
from webhook.policy.loading import load_objects

NOON, HOUR = at("2027-03-01T12:00"), 3600


def run(uid, gpus=1, start=0, end=1, **fields):
    return Run.of(bound(uid, gpus, **fields), NOON + start * HOUR, NOON + end * HOUR)


def charged(documents, *runs):
    return charges_for(runs, NOON, NOON + 48 * HOUR, load_objects(documents))


def borrowed(charges):
    return hours(charges, field="borrowed_gpu_seconds")


def with_gpu(name, **gpu):
    return queue(name) | {"spec": {"resources": {"gpu": gpu}}}


def test_time_is_split_at_midnight_in_utc():
    charges = charged([queue("a")], run("ada", 2, start=11, end=15))
    assert hours(charges, "day") == {"2027-03-01": 2, "2027-03-02": 6}


def test_each_model_has_its_own_price_and_an_unpriced_one_is_free():
    runs = [run(model, 2, model=model) for model in ("l4", "h100", "other")]
    charges = charged([queue("a"), prices(l4=0.7, h100="4.10")], *runs)
    costs = {account.model: each.cost for (_, account), each in charges.by_account.items()}
    assert costs == pytest.approx({"l4": 1.4, "h100": 8.2, "other": 0})


def test_the_quota_goes_to_non_preemptible_pods_then_by_priority_then_by_age():
    charges = charged(
        [queue("a", quota=5)],
        run("young", 2, created=2),
        run("old", 2, created=1),
        run("urgent", 2, created=3, priority=75),
        run("service", 2, created=4, preemptible=False),
    )
    assert borrowed(charges) == {"young": 2, "old": 1}


def test_only_the_time_above_the_quota_is_borrowed():
    charges = charged([queue("a", quota=4)], run("ada", 4, end=2), run("bo", 4, 1, 5, created=1))
    assert borrowed(charges) == {"bo": 4}


def test_a_model_is_borrowed_although_the_whole_quota_is_not_used():
    documents = [with_gpu("a", models={"l4": {"quota": 8}, "h100": {"quota": 1}})]
    charges = charged(documents, run("ada", 3, model="h100"), run("bo", model="l4", created=1))
    assert borrowed(charges) == {"ada": 2}


def test_borrowing_from_a_sibling_does_not_count_against_the_parents_budget():
    tree = [queue("top"), queue("a", 2, parent="top"), queue("b", 4, parent="top")]
    above = charged(tree, run("ada", 7)).above_quota()
    assert {name: seconds / HOUR for _, name, seconds in above} == {"a": 5, "top": 1}


def test_what_passes_a_parents_quota_is_borrowed():
    tree = [queue("top", 2), queue("a", -1, parent="top")]
    assert borrowed(charged(tree, run("ada", 3))) == {"ada": 1}


def test_granted_gpus_are_not_borrowed_until_the_grant_ends():
    documents = [with_gpu("a", grants=[{"gpus": 2, "until": "2027-03-01T15:00:00Z"}])]
    assert borrowed(charged(documents, run("ada", 2, end=4))) == {"ada": 2}


def test_a_pod_with_no_queue_is_charged_and_borrows_nothing():
    charges = charged([queue("a")], run("ada", queue=""))
    assert (hours(charges, "queue"), borrowed(charges)) == ({"": 1}, {})

import pytest

from tests.accounting.builders import at
from tests.cluster.builders import queue
from webhook.audit.grants import grant_records
from webhook.kube.resources import UNBOUNDED
from webhook.policy.loading import load_objects
from webhook.policy.source import DocumentError

WEEK = {"gpus": 8, "from": "2027-03-01", "until": "2027-03-08", "reason": "paper deadline"}
BEFORE, DURING, AFTER = (at(f"2027-{day}T00:00") for day in ("02-28", "03-01", "03-08"))


def granted(parent="", grant=WEEK, **gpu):
    spec = {"parentQueue": parent, "resources": {"gpu": {"grants": [grant], **gpu}}}
    return queue("a") | {"spec": spec}


def gpus(bounds, *keys):
    return [None if bounds[key] >= UNBOUNDED else bounds[key] / 1000 for key in keys or ["gpu"]]


@pytest.mark.parametrize(
    ("now", "quota", "limit"), [(BEFORE, 2, 4), (DURING, 10, 12), (AFTER, 2, 4)]
)
def test_a_grant_raises_the_quota_and_the_limit_between_its_times(now, quota, limit):
    found = load_objects([granted(quota=2, limit=4)]).at(DURING).at(now).queues.get("a")
    assert gpus(found.quota) + gpus(found.limit) == [quota, limit]


@pytest.mark.parametrize(("written", "quota"), [(None, 10), (4, 4)])
def test_a_parents_quota_rises_only_if_it_is_the_sum_of_its_childrens(written, quota):
    tree = load_objects([queue("top", written), granted("top", quota=2)]).at(DURING).queues
    assert gpus(tree.get("top").quota) == [quota]


MODELS = {"h100": {"quota": 4, "limit": 6}, "l4": {"quota": 2}, "t4": {"limit": 0}}


@pytest.mark.parametrize(
    ("gpu", "model", "quotas", "limits"),
    [
        ({"models": MODELS}, "h100", [14, 12, 2, 0], [None, 14, None, 0]),
        ({"models": MODELS}, "t4", [14, 4, 2, 8], [None, 6, None, 8]),
        ({"models": MODELS}, "", [14, 12, 10, 0], [None, 14, None, 0]),
        ({"quota": 2, "limit": 3}, "l4", [10, 2, 10, 2], [11, 3, 11, 3]),
    ],
)
def test_a_grant_of_one_model_gives_no_more_of_another(gpu, model, quotas, limits):
    found = load_objects([granted(grant=WEEK | {"model": model}, **gpu)]).at(DURING).queues.get("a")
    keys = "gpu", "model/h100", "model/l4", "model/t4"
    assert (gpus(found.quota, *keys), gpus(found.limit, *keys)) == (quotas, limits)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"until": "03/08/2027"}, "until.*not a time; write one like 2027-03-01"),
        ({"until": "2027-02-30"}, "not a time"),
        ({"from": "2027-03-01 09:00"}, "from.*no time zone"),
        ({"until": "2027-03-01"}, "a grant for one day ends on the next"),
        ({"gpus": -1}, "cannot be negative"),
        ({"gpus": 0}, "would do nothing"),
    ],
)
def test_a_grant_that_cannot_work_is_refused_with_the_cause(fields, cause):
    with pytest.raises(DocumentError, match=cause):
        load_objects([granted(grant=WEEK | fields)])


def test_each_beginning_and_end_has_one_record():
    policies, without = load_objects([granted()]), load_objects([queue("a")])
    during = policies.at(DURING)
    switches = (policies, during), (during, during), (during, policies.at(AFTER)), (during, without)
    assert [each.message for switch in switches for each in grant_records(*switch)] == [
        f'A grant of 8 GPUs to queue "a" {what}. Its reason: paper deadline'
        for what in ("began, and lasts until 2027-03-08", "ended", "was removed")
    ]

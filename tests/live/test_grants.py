import json
from types import SimpleNamespace

import pytest
import yaml

from tests.cluster.builders import queue
from webhook.kube.resources import NO_BOUND
from webhook.live.grants import read_grants
from webhook.live.queues import notes_on, report_of
from webhook.quota.status import QueueUsage

LAB = QueueUsage(name="lab", quota=NO_BOUND)


def lab_with(**grant):
    document = queue("lab", 1)
    document["spec"]["resources"]["gpu"]["grants"] = [{"gpus": 2, **grant}]
    return document


def grants_in_cluster(*queues):
    return read_grants(SimpleNamespace(list=lambda path: queues))


@pytest.mark.parametrize(
    ("grant", "notes"),
    [
        ({"until": "2999-03-08T17:00:00+01:00"}, ["grant: +2 GPUs until 2999-03-08T16:00:00Z"]),
        ({"until": "2999-03-08", "model": "l4"}, ["grant: +2 l4 GPUs until 2999-03-08T00:00:00Z"]),
        ({"until": "2020-03-08"}, []),
        ({"from": "2999-03-01", "until": "2999-03-08"}, []),
    ],
)
def test_only_an_active_grant_is_noted(grant, notes):
    assert list(notes_on(LAB, grants_in_cluster(lab_with(**grant)))) == notes


def test_an_invalid_queue_has_the_grants_of_its_last_valid_version():
    status = {"lastValidSpec": json.dumps(lab_with(until="2999-03-08")["spec"])}
    (grant,) = grants_in_cluster(lab_with(until="soon") | {"status": status})
    assert grant.written.until == "2999-03-08"


def test_a_folder_is_read_in_place_of_the_cluster(tmp_path):
    (tmp_path / "lab.yaml").write_text(yaml.safe_dump(lab_with(until="2999-03-08")))
    assert [each.amount for each in read_grants(None, tmp_path)] == ["2 GPUs"]


def test_the_report_tells_no_grants_from_grants_that_cannot_be_read():
    assert (report_of(LAB, ()).grants, report_of(LAB, None).grants) == ([], None)

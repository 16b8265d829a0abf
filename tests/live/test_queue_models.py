from pathlib import Path

import msgspec

from webhook.kube.resources import decode_resources
from webhook.live.queues import report_of, rows
from webhook.quota.status import ClusterStatus


def queues(version):
    text = (Path(__file__).parents[1] / "formats" / f"status-v{version}.json").read_bytes()
    return msgspec.json.decode(text, type=ClusterStatus, dec_hook=decode_resources).queues


def test_a_queue_has_a_row_for_each_model_that_it_has_or_uses():
    assert list(rows(queues(2), "gpu"))[1:] == [
        ["- h100", "4", "6", "5", "2", "1", "2", "", "6", ""],
        ["- l4", "0", "-", "1", "0", "1", "0", "", "1", ""],
    ]
    assert len(list(rows(queues(2), "cpu"))) == 1


def test_the_report_has_the_same_by_model_and_none_for_a_status_of_version_one():
    h100 = msgspec.to_builtins(report_of(queues(2)[0]))["models"]["h100"]
    assert (
        h100.items() >= {"quota": 4, "limit": 6, "used": 5, "borrowed": 1, "fairShare": 6}.items()
    )
    assert [report_of(queue).models for queue in queues(1)] == [{}, {}]

import pytest

from webhook.audit.record import Reference
from webhook.cluster.events import Events


@pytest.fixture
def events(cluster):
    sender = Events(cluster.api)
    yield sender
    sender.stop()


def emit(events, namespace, reason, pods, **options):
    for number in range(pods):
        about = Reference("v1", "Pod", f"pod-{number}", f"uid-{number}")
        events.emit(namespace, about, reason, "a message", **options)


def count(cluster, reason, namespace=None):
    return sum(each["reason"] == reason for each in cluster.events(namespace))


def test_a_flood_of_lesser_events_costs_no_eviction_or_denial(cluster, events):
    emit(events, cluster.namespace, "OverLimit", 900, warning=False)
    emit(events, cluster.namespace, "AdmissionWarning", 900)
    emit(events, cluster.namespace, "Reclaimed", 8)
    emit(events, cluster.namespace, "AdmissionDenied", 8)
    cluster.wait_for(lambda: count(cluster, "Reclaimed") == count(cluster, "AdmissionDenied") == 8)
    assert count(cluster, "OverLimit") < 100


def test_one_namespaces_flood_of_denials_does_not_cost_anothers(cluster, events, monkeypatch):
    monkeypatch.setattr(events._important, "capacity", 50)
    quiet = cluster.add_namespace()
    emit(events, cluster.namespace, "AdmissionDenied", 900)
    emit(events, quiet, "AdmissionDenied", 8)
    cluster.wait_for(lambda: count(cluster, "AdmissionDenied", quiet) == 8)


def test_evictions_are_still_announced_when_the_process_stops(cluster, events):
    emit(events, cluster.namespace, "Reclaimed", 8)
    events.stop()
    assert count(cluster, "Reclaimed") == 8

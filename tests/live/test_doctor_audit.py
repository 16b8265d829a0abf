from types import SimpleNamespace

import pytest

from webhook.live.doctor.audit import storage


@pytest.mark.parametrize(
    ("volumes", "level"),
    [
        ([{"name": "audit", "persistentVolumeClaim": {"claimName": "audit"}}], "ok"),
        ([{"name": "audit", "emptyDir": {}}], "warning"),
        ([{"name": "audit", "ephemeral": {}}], "warning"),
        ([{"name": "other", "persistentVolumeClaim": {"claimName": "other"}}], "warning"),
    ],
)
def test_only_a_volume_that_outlives_the_pod_keeps_the_records(volumes, level):
    deployment = {"spec": {"template": {"spec": {"volumes": volumes}}}}
    assert [each.level for each in storage(SimpleNamespace(deployment=deployment))] == [level]

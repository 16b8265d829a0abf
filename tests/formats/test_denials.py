import json
from pathlib import Path

import msgspec

from webhook.cluster.configmap_store import ConfigMap
from webhook.cluster.denials_store import denials_in

SAMPLE = (Path(__file__).parent / "denial-v1.json").read_text()


def test_a_denial_opens_whole_beside_one_of_a_later_version():
    opened = denials_in(ConfigMap(data={"old": SAMPLE, "new": '{"version": 2}'}))
    assert msgspec.to_builtins(opened) == {"old": json.loads(SAMPLE)}

from pathlib import Path

import yaml

from webhook.admission.marks import MARKS

CHART = Path(__file__).parents[2] / "deploy/helm/gpuwarden"


def test_the_chart_sends_us_changes_to_every_mark():
    listed = yaml.safe_load((CHART / "marks.yaml").read_text())
    in_chart = {(field, key) for field, keys in listed.items() for key in keys}
    assert in_chart == {(f"{mark.kind}s", mark.key) for mark in MARKS}

import json

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from webhook.kube.tolerations import Taint, Toleration

words = st.sampled_from(["", "a", "b"])
tolerations = st.builds(Toleration, words, st.sampled_from(["", "Equal", "Exists"]), words, words)


def test_kubernetes_own_vectors_pass(field):
    cases = json.loads((field / "vectors" / "tolerations.json").read_text())["cases"]
    assert cases
    for case in cases:
        toleration = msgspec.convert(case["toleration"], Toleration)
        taint = msgspec.convert(case["taint"], Taint)
        assert toleration.tolerates(taint) == case["tolerates"], case["name"]


@given(tolerations, tolerations)
def test_one_toleration_covers_another_only_if_it_tolerates_all_the_same_taints(wide, narrow):
    taints = [
        Taint(key, value, effect) for key in "abc" for value in ("", *"abc") for effect in "abc"
    ]
    tolerated = [taint for taint in taints if narrow.tolerates(taint)]
    assert wide.covers(narrow) == all(map(wide.tolerates, tolerated))

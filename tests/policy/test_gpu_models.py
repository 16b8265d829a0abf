from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.cluster.builders import policy, settings
from tests.cluster.models import gpu_model, model_queue
from webhook.kube.affinity import NodeSelectorTerm
from webhook.kube.node import Constraints
from webhook.kube.selectors import Requirement
from webhook.policy.gpu_models import GpuModel
from webhook.policy.loading import load_objects
from webhook.policy.source import DocumentError

L4 = gpu_model("l4")
NO_VALUES = {"matchExpressions": [{"key": "a", "operator": "In"}]}
SETS_CLASS = {"name": "r", "priority": {"default": "train"}}


def with_model(**fields):
    return settings(gpuModels=[L4 | fields])


@pytest.mark.parametrize(
    ("document", "field", "cause"),
    [
        (with_model(name="NVIDIA L4"), "gpuModels[0].name", "not a valid model name"),
        (with_model(name=""), "gpuModels[0].name", "not a valid model name"),
        (with_model(name="other"), "gpuModels[0].name", "nodes that match none"),
        (settings(gpuModels=[L4, L4]), "gpuModels[1].name", "already a model"),
        (settings(gpuModels=[L4] * 65), "gpuModels", "the maximum is 64"),
        (with_model(nodeSelector={}), "nodeSelector", "every node"),
        (with_model(nodeSelector={"matchLabels": {"a": "b c"}}), "a", "not a valid label value"),
        (with_model(nodeSelector=NO_VALUES), "values", "needs at least one value"),
        (with_model(tolerations=[{"value": "x"}]), "tolerations[0]", "operator: Exists"),
        (with_model(hourlyPrice="$4.10"), "hourlyPrice", "not a price"),
        (with_model(hourlyPrice="4,10"), "hourlyPrice", "not a price"),
        (with_model(capacity=-1), "capacity", "cannot be negative"),
        (with_model(capacity="lots"), "capacity", "lots"),
        (model_queue("q", **{"*": 1}), "", "not a valid model name"),
        (model_queue("q", l4="four"), "l4.quota", "four"),
        (model_queue("q", l4={"limit": -2}), "l4.limit", "cannot be negative"),
        (policy("p", SETS_CLASS | {"match": {"gpuModels": ["l4"]}}), "gpuModels", "class is set"),
        (policy("p", SETS_CLASS | {"match": {"expression": "gpuModel == ''"}}), "", "class is set"),
    ],
)
def test_a_wrong_model_is_refused_with_its_field_and_cause(document, field, cause):
    with pytest.raises(DocumentError) as raised:
        load_objects([document])
    (problem,) = raised.value.problems
    assert problem.field.endswith(field)
    assert cause in problem.cause


@pytest.mark.parametrize("price", [4.1, "4.10", "4.1"])
def test_a_price_may_be_quoted(price):
    assert load_objects([with_model(hourlyPrice=price)]).settings.gpu_models[0].hourly_price == 4.1


KEYS, NUMBERS = st.sampled_from("ab"), st.sampled_from("1234")
REQUIREMENTS = st.lists(
    st.builds(Requirement, KEYS, st.sampled_from(["In", "NotIn"]), st.tuples(NUMBERS, NUMBERS))
    | st.builds(Requirement, KEYS, st.sampled_from(["Exists", "DoesNotExist"]))
    | st.builds(Requirement, KEYS, st.sampled_from(["Gt", "Lt"]), st.tuples(NUMBERS)),
    min_size=1,
    max_size=3,
).map(tuple)


@given(REQUIREMENTS, REQUIREMENTS)
def test_a_pod_contradicts_a_model_just_when_no_labels_could_satisfy_both(defining, wanted):
    model, pod = GpuModel("m", defining), Constraints(terms=(NodeSelectorTerm(wanted),))
    values = [None, "x", *"012345"]
    nodes = [
        {k: v for k, v in zip("ab", pair, strict=True) if v} for pair in product(values, values)
    ]
    if any(pod.allow("n", labels, ()) for labels in nodes):
        both = any(model.selects(labels) and pod.allow("n", labels, ()) for labels in nodes)
        assert not (both and model.contradicts(pod))
        assert both or model.contradicts(pod)

from hypothesis import assume, given
from hypothesis import strategies as st

from webhook.kube.gpu_nodes import MODEL_LABELS, GpuNode
from webhook.kube.resources import Resources
from webhook.live.starter.demand import Submitter
from webhook.live.starter.models import discover_models
from webhook.live.starter.queues import sized_queues
from webhook.policy.gpu_models import GpuModel
from webhook.policy.lint import lint
from webhook.policy.loading import checked_entries, load_folder, load_objects
from webhook.policy.source import Document

PRODUCT, GKE = "nvidia.com/gpu.product", "cloud.google.com/gke-accelerator"
SHIPPED = load_folder(None)


def nodes_with(*labels):
    return [GpuNode(f"n{i}", each, (), frozenset(), 8) for i, each in enumerate(labels)]


def test_models_get_the_shortest_names_that_tell_them_apart():
    products = {
        "NVIDIA-H100-80GB-HBM3": "h100",
        "NVIDIA-A100-SXM4-40GB": "a100-sxm4-40gb",
        "NVIDIA-A100-SXM4-80GB": "a100-sxm4-80gb",
        "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb": "a100-mig-1g-5gb",
        "Tesla-T4-SHARED": "t4-shared",
        "NVIDIA-GeForce-RTX-4090": "rtx-4090",
        "NVIDIA-L4": "l4-nvidia",
    }
    nodes = nodes_with(*({PRODUCT: each} for each in products), {GKE: "nvidia-l4"})
    found = {
        next(iter(m.node_selector.match_labels.values())): m.name for m in discover_models(nodes)
    }
    assert found == products | {"nvidia-l4": "l4-gke"}


VALUES = st.sampled_from(["l4", "NVIDIA-L4", "nvidia-l4", "NVIDIA", "other", "A100-40GB", "a100"])


@given(st.lists(st.dictionaries(st.sampled_from(list(MODEL_LABELS)), VALUES), max_size=8))
def test_each_labelled_node_is_of_exactly_one_model(labels):
    models = [GpuModel.of(each) for each in discover_models(nodes_with(*labels))]
    assert [sum(m.selects(each) for m in models) for each in labels] == [bool(e) for e in labels]
    assert all(any(map(model.selects, labels)) for model in models)


NAMES = st.sampled_from(["a", "b", "default", "default-namespace", "labelled"])
SUBMITTERS = st.builds(Submitter, NAMES, NAMES | st.just(""))


@given(st.dictionaries(SUBMITTERS, st.integers(0, 9000).map(Resources.of), max_size=6))
def test_everyone_keeps_a_queue_that_holds_what_they_use(quotas):
    named = [each for each in quotas if each.queue_label]
    in_default = {each.namespace for each in named if each.queue_label == "default"}
    # No tree lets one namespace use both `default` and a queue that lists it.
    assume(all(each.queue_label == "default" for each in named if each.namespace in in_default))
    documents = [each.document() for each in sized_queues(quotas, Resources.of(32_000), 32_000)]
    tree, used = load_objects(documents).queues, {}
    for each, quota in quotas.items():
        access = tree.access(each.namespace)
        queue = tree.get(each.queue_label) or access.default or tree.get("default")
        assert queue.is_leaf
        assert access.allows(queue)
        used[queue] = used.get(queue, 0) + quota.gpu
    assert all(gpus <= queue.quota.gpu for queue, gpus in used.items())
    assert lint(checked_entries(Document(each, "") for each in documents), SHIPPED, 0) == []

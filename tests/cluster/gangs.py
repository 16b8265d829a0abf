"""Making and looking at gangs from a test, in place of the operators that are not installed."""

from tests.cluster.builders import pod, policy, stand_in_crd
from tests.cluster.distributed import annotated
from tests.cluster.gate import wait_held
from webhook.kube.names import API_VERSION, GANG_LABEL, GANG_SIZE_ANNOTATION


def sized(size):
    return {GANG_SIZE_ANNOTATION: str(size)}


def bare_member(name, gang, size, gpus=1, **shape):
    return pod(name, gpus, labels={GANG_LABEL: gang}, annotations=sized(size), **shape)


def apply_custom(cluster, workload):
    """With a stand-in for its CRD."""
    crd = stand_in_crd(workload["apiVersion"], workload["kind"])
    if not cluster.api.find(
        f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{crd['metadata']['name']}"
    ):
        cluster.apply(crd)
    return cluster.apply(workload)


def owned(manifest, owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [reference]}}


def labelled(manifest, labels, annotations=None):
    """With these on the pods that it makes."""
    template = manifest["spec"]["template"]
    metadata = template["metadata"] | {"labels": template["metadata"].get("labels", {}) | labels}
    template = annotated(template | {"metadata": metadata}, annotations or {})
    return manifest | {"spec": manifest["spec"] | {"template": template}}


def marks(stored):
    metadata = stored["metadata"]
    size = metadata.get("annotations", {}).get(GANG_SIZE_ANNOTATION)
    return metadata.get("labels", {}).get(GANG_LABEL), size


def named(prefix, names):
    return [name for name in names if name.startswith(f"{prefix}-")]


def wait_all_running(cluster, prefix, pods, timeout=30):
    """The names of the running pods of one workload."""
    cluster.wait_for(lambda: len(named(prefix, cluster.running())) == pods, timeout)
    return named(prefix, cluster.running())


def wait_all_held(cluster, prefix, pods, reason, saying=""):
    """The message on the first of them."""
    cluster.wait_for(lambda: len(named(prefix, cluster.gated())) == pods)
    return wait_held(cluster, named(prefix, cluster.gated())[0], reason, saying)


def allow_whole_nodes(cluster):
    """The shipped policy gives a pod two GPUs at most."""
    shipped = cluster.api.get(cluster.path("shipped", kind="Policy", api_version=API_VERSION))
    cluster.apply(
        policy("shipped", *(each for each in shipped["spec"]["rules"] if "maximum" not in each))
    )

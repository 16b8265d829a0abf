"""Making and looking at gangs from a test, in place of the operators that are not installed."""

from tests.cluster.builders import pod, policy
from tests.cluster.distributed import annotated
from tests.cluster.gate import condition
from webhook.kube.names import API_VERSION, GANG_LABEL, GANG_SIZE_ANNOTATION


def sized(size):
    return {GANG_SIZE_ANNOTATION: str(size)}


def bare_member(name, gang, size, gpus=1, **shape):
    return pod(name, gpus, labels={GANG_LABEL: gang}, annotations=sized(size), **shape)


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
    return cluster.wait_for(
        lambda: len(names := named(prefix, cluster.running())) == pods and names, timeout
    )


def wait_all_held(cluster, prefix, pods, reason, saying=""):
    """Until that many are gated, and one of them says why. The others may be told later."""

    def has_reason():
        gated = named(prefix, cluster.gated())
        said = (condition(cluster, name) for name in reversed(gated) if len(gated) == pods)
        return any(each["reason"] == reason and saying in each["message"] for each in said)

    cluster.wait_for(has_reason)


def allow_whole_nodes(cluster):
    """The shipped policy gives a pod two GPUs at most."""
    shipped = cluster.api.get(cluster.path("shipped", kind="Policy", api_version=API_VERSION))
    cluster.apply(
        policy("shipped", *(each for each in shipped["spec"]["rules"] if "maximum" not in each))
    )

"""The names that gpuwarden gives to things in a cluster."""

GROUP = "gpuwarden.dev"
API_VERSION = f"{GROUP}/v1"
NAMESPACE = "gpuwarden-system"

QUEUE_LABEL = f"{GROUP}/queue"
KAI_QUEUE_LABEL = "kai.scheduler/queue"
PRIORITY_LABEL = "priorityClassName"
GATE = f"{GROUP}/queue"
# Thousandths of a GPU that a pod's resource claims add up to, stamped at admission.
CLAIMED_ANNOTATION = f"{GROUP}/claimed-milligpus"

# Exempt in the webhook registration itself, so that an outage of ours cannot reach them.
EXEMPT_NAMESPACES = ("kube-system", "gpu-operator", "nvidia-gpu-operator")

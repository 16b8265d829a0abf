"""Other products' mutating webhooks, before and after ours."""

import json
import random
import ssl
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from msgspec.json import encode

from tests.cluster.builders import container, document, pod, queue
from tests.cluster.tenants import wait_charged
from tests.cluster.waiting import wait_for_admission
from webhook.cluster.api import ApiError
from webhook.kube.names import GATE, PRIORITY_LABEL, QUEUE_LABEL

GPU = "nvidia.com/gpu"
VALUES = {None: 0, "train": 50, "build": 100, "inference": 125}
# The API server calls configurations in the order of their names, and ours is "gpuwarden".
WEBHOOKS = {"before": "Never", "later": "Never", "later-twice": "IfNeeded"}


def add_gpus(pod):
    pod["spec"]["containers"][0]["resources"] = {"limits": {GPU: "2"}, "requests": {GPU: "2"}}


def add_container(pod):
    containers = pod["spec"]["containers"]
    containers.append(container(f"sidecar-{len(containers)}", gpus=1))


def add_init_container(pod):
    pod["spec"]["initContainers"] = [container("first", gpus=2)]


def label(key, value):
    return lambda pod: pod["metadata"].setdefault("labels", {}).update({key: value})


CHANGES = {
    "gpus": add_gpus,
    "container": add_container,
    "init-container": add_init_container,
    "class": lambda pod: pod["spec"].update(priorityClassName="inference"),
    "class-and-value": lambda pod: pod["spec"].update(priorityClassName="build", priority=100),
    "missing-class": lambda pod: pod["spec"].update(priorityClassName="missing"),
    "value": lambda pod: pod["spec"].update(priority=125),
    "no-class": lambda pod: pod["spec"].update(priorityClassName=None),
    "no-value": lambda pod: pod["spec"].update(priority=None),
    "class-label": label(PRIORITY_LABEL, "inference"),
    "queue-label": label(QUEUE_LABEL, "lab"),
    "no-labels": lambda pod: pod["metadata"].update(labels={}),
    "no-gates": lambda pod: pod["spec"].update(schedulingGates=[]),
}


class Mutator(BaseHTTPRequestHandler):
    """Each call makes the next change that the pod lists in the annotation of this webhook."""

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request, name = review.pop("request"), self.path.strip("/").partition("?")[0]
        changed = request["object"]
        annotations = changed["metadata"].setdefault("annotations", {})
        change, _, annotations[name] = annotations.get(name, "").partition(" ")
        if change:
            CHANGES[change](changed)
        steps = [{"op": "add", "path": f"/{k}", "value": changed[k]} for k in ("metadata", "spec")]
        answer = {"uid": request["uid"], "allowed": True}
        answer |= {"patchType": "JSONPatch", "patch": encode(steps)} if change else {}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(encode(review | {"response": answer}))

    def log_message(self, *_):
        pass


@pytest.fixture
def mutators(cluster):
    certs, context = cluster.installation.cert_dir, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certs / "tls.crt", certs / "tls.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Mutator) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        for name, reinvocation in WEBHOOKS.items():
            url = f"https://127.0.0.1:{server.server_port}/{name}"
            webhook = {
                "name": f"{name}.example.com",
                "clientConfig": {"url": url, "caBundle": (certs / "ca.crt").read_bytes()},
                "rules": [pods | {"operations": ["CREATE"]}],
                "namespaceSelector": {
                    "matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}
                },
                "reinvocationPolicy": reinvocation,
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
            }
            kind = "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"
            cluster.apply(document(*kind, name, webhooks=[webhook]))
        trial = pod("trial", annotations={"later-twice": "gpus"})
        wait_for_admission(lambda: gpus_of(cluster.apply(trial, dry_run=True)))
        yield
        server.shutdown()


def gpus_of(stored):
    running, init = (
        [int(each["resources"].get("limits", {}).get(GPU, 0)) for each in containers]
        for containers in (stored["spec"]["containers"], stored["spec"].get("initContainers", ()))
    )
    return max([sum(running), *init])


def test_gpus_from_a_later_webhook_are_ranked_and_charged(cluster, mutators):
    def late(name):
        return pod(name, priority="inference", annotations={"later": "gpus"})

    def unlabelled(name):
        return pod(name, annotations={"later": "class-label", "later-twice": "gpus"})

    for each in (late("a"), unlabelled("b")):
        spec = cluster.apply(each)["spec"]
        assert (spec["priorityClassName"], spec["priority"]) == ("inference", 125)
        assert spec["schedulingGates"] == [{"name": GATE}]
    assert "has 4 of its 4 guaranteed GPUs" in cluster.denial(late("c"))
    spec = cluster.apply(pod("d", annotations={"later": "gpus"}))["spec"]
    assert (spec["priority"], spec["preemptionPolicy"]) == (50, "PreemptLowerPriority")


def test_a_class_that_a_webhook_sets_after_our_last_call_needs_its_value(cluster, mutators):
    denial = cluster.denial(pod("a", annotations={"later-twice": "gpus class"}))
    assert 'has priority 50, but its class "inference" has the value 125' in denial


def test_every_stored_gpu_pod_has_a_queue_its_classs_value_and_a_charge(cluster, mutators):
    cluster.apply(queue("default", 40), queue("lab", 4))
    draw, charged, outcomes = random.Random(0), Counter(), Counter()
    for number in range(200):
        changes = {
            name: " ".join(
                draw.choice([*CHANGES, "gpus", "gpus"]) for _ in range(draw.randrange(3))
            )
            for name in WEBHOOKS
        }
        priority = draw.choice([None, None, "build"])
        submitted = pod(f"p{number}", draw.randrange(2), priority=priority, annotations=changes)
        try:
            stored = cluster.apply(submitted)
        except ApiError as error:
            refusal = error.status
        else:
            refusal = None
        assert refusal in (None, 403), submitted
        if refusal or not gpus_of(stored):
            outcomes["refused" if refusal else "no GPUs"] += 1
            continue
        spec, name = stored["spec"], stored["metadata"]["labels"][QUEUE_LABEL]
        assert spec.get("priority", 0) == VALUES[spec.get("priorityClassName")], submitted
        assert {"name": GATE} in spec["schedulingGates"], submitted
        preemptible = spec.get("priority", 0) < 100
        outcomes["preemptible" if preemptible else "charged"] += 1
        charged += Counter({name: 0 if preemptible else gpus_of(stored)})
    assert min(outcomes[each] for each in ("refused", "preemptible", "charged")) >= 10, outcomes
    assert charged <= Counter(default=40, lab=4)
    wait_charged(cluster, **charged)

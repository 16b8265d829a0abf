"""What a test does to a cluster, and sees in it."""

import json
import os
import re
from contextlib import suppress
from itertools import count

from tests.cluster.builders import document, node
from tests.cluster.waiting import wait_for
from webhook.cluster.api import ApiError
from webhook.kube.names import API_VERSION, GATE, NAMESPACE
from webhook.policy.documents import PLURALS
from webhook.policy.stored import StoredResource, policy_of, resource_states
from webhook.sandbox.kubelet import SLOW_TO_STOP

LEDGER = f"/api/v1/namespaces/{NAMESPACE}/configmaps/gpuwarden-ledger"
DOCUMENTS = [f"/apis/{API_VERSION}/{plural}" for plural in PLURALS.values()]
BACKGROUND = {"propagationPolicy": "Background"}
_POLICY_LOADED = re.compile(rb" INFO (\d+) \S+ policy (\S+) is in force")
_numbers = count(1)


class Cluster:
    """Names are of pods in `namespace`, unless another is given. All acts are the admin's."""

    def __init__(self, installation):
        self.installation = installation
        self.plane = installation.plane
        self.api = self.plane.api
        self.kubeconfig = self.plane.kubeconfig
        self.created = []
        # By inode, since a replica renames its file when it stops.
        self._audit_offsets = {s.st_ino: s.st_size for s in (p.stat() for p in self._audit_files())}
        self.namespace = f"test-{next(_numbers)}"
        self.add_namespace(self.namespace)

    def apply(self, *documents, dry_run=False):
        """Creates or replaces each in turn, and returns the last as stored.

        A refusal raises ApiError. Our own documents are active when this returns.
        """
        for each in documents:
            stored = self._store(each, {"dryRun": "All"} if dry_run else {})
            if dry_run:
                continue
            if each["kind"] == "CustomResourceDefinition":
                self.plane.install([each])
            elif each["apiVersion"] == API_VERSION:
                self.wait_for_policies()
        return stored

    def denial(self, document, **options):
        """The message that the document is refused with."""
        return refusal(self.apply, document, **options)

    def kubectl(self, *arguments, stdin="", documents=(), check=True):
        """For what a person sees, warnings included. `documents` are given as `-f -`."""
        if documents:
            arguments, stdin = (*arguments, "-f", "-"), "\n".join(map(json.dumps, documents))
        done = self.plane.kubectl(f"--namespace={self.namespace}", *arguments, stdin=stdin)
        assert not (check and done.returncode), done.stderr
        return done

    def add_namespace(self, name=None, labels=None):
        """Namespaces are emptied after a test, not deleted: that takes seconds."""
        name = name or f"test-{next(_numbers)}"
        self._store(document("v1", "Namespace", name, labels=labels), {})
        with suppress(ApiError):  # The controller manager was quicker.
            account = {"metadata": {"name": "default"}}
            self.api.create(f"/api/v1/namespaces/{name}/serviceaccounts", account)
        return name

    def add_node(self, name, gpus=0, **shape):
        return self.apply(node(name, gpus, **shape))

    def add_nodes(self, count, gpus):
        self.apply(*(node(f"gpu-{n}", gpus) for n in range(count)))

    def add_replica(self, workers=1, flags=()):
        """One more behind the balancer, until the test ends. All its processes have a policy."""
        replica = self.installation.add_replica(workers, flags)
        # /readyz speaks for one worker, and `wait_for_policies` knows only those that have logged.
        replica.wait_until(lambda: len(policy_followers(replica)) == workers + 1)
        return replica

    def path(self, name, namespace=None, kind="Pod", api_version="v1"):
        return self.api.resource_path(api_version, kind, namespace or self.namespace, name)

    def pod(self, name, namespace=None):
        return self.api.find(self.path(name, namespace))

    def pods(self, selector="", namespace=None):
        return list(self.api.list(self.path(None, namespace), params={"labelSelector": selector}))

    def running(self, selector="", namespace=None):
        """Sorted names, without those that are terminating."""
        return _names(filter(_is_running, self.pods(selector, namespace)))

    def gated(self, selector="", namespace=None):
        pods = self.pods(selector, namespace)
        return _names(p for p in pods if {"name": GATE} in p["spec"].get("schedulingGates", ()))

    def delete(self, name, namespace=None, kind="Pod", api_version="v1"):
        self.api.delete(self.path(name, namespace, kind, api_version), BACKGROUND)
        if api_version == API_VERSION:
            self.wait_for_policies()

    def finish(self, name, phase="Succeeded", namespace=None):
        while True:
            running = self.wait_running(name, namespace=namespace)
            try:
                return self.plane.kubelet.finish(running, phase)
            except ApiError as error:  # The leader may set its condition after the pod has started.
                if error.reason != "Conflict":
                    raise

    def slow_to_stop(self, name, slow=True, namespace=None):
        """Once deleted or evicted, the pod stays Terminating until this is called with False."""
        patch = {"metadata": {"annotations": {SLOW_TO_STOP: "" if slow else None}}}
        self.api.patch(self.path(name, namespace), patch)

    def records(self, decision=None):
        """The audit records written since the test began, oldest first."""
        lines = []
        for path in self._audit_files():
            offset = self._audit_offsets.get(path.stat().st_ino, 0)
            lines += path.read_bytes()[offset:].split(b"\n")[:-1]
        found = [each for each in map(json.loads, lines) if "decision" in each]
        wanted = [each for each in found if decision in (None, each["decision"])]
        return sorted(wanted, key=lambda record: (record["time"], record["id"]))

    def evicted(self):
        """Names of the pods that gpuwarden evicted. The scheduler's victims are not among them."""
        return [record["object"]["name"] for record in self.records("evicted")]

    def events(self, namespace=None):
        return list(self.api.list(self.path(None, namespace, "Event")))

    def ledger(self):
        stored = self.api.find(LEDGER)
        return json.loads(next(iter(stored["data"].values()))) if stored else None

    def wait_for(self, condition, timeout=30):
        return wait_for(condition, timeout, self._describe)

    def wait_running(self, *names, namespace=None):
        """Returns the last of the pods."""
        self.wait_for(lambda: set(names) <= set(self.running(namespace=namespace)))
        return self.pod(names[-1], namespace)

    def wait_gone(self, *names, namespace=None):
        self.wait_for(lambda: not any(self.pod(name, namespace) for name in names))

    def wait_observed(self, deployment):
        """Until the Deployment's status counts its pods, which is its controller's last write.

        The API server reviews a patch again if the object changed meanwhile.
        """

        def counted():
            stored = self.api.get(self.path(deployment, kind="Deployment", api_version="apps/v1"))
            return stored["status"].get("updatedReplicas") == stored["spec"]["replicas"]

        self.wait_for(counted)

    def wait_for_policies(self):
        """Until every process that follows the custom resources has logged that they apply."""

        def active_everywhere():
            stored = [StoredResource.of(item) for path in DOCUMENTS for item in self.api.list(path)]
            digests = {d for each in self.installation.replicas for d in _policy_digests(each)}
            return digests <= {policy_of(resource_states(stored, {})).digest}

        self.wait_for(active_everywhere)

    def _store(self, body, params):
        metadata = body["metadata"]
        where = (body["apiVersion"], body["kind"], metadata.get("namespace") or self.namespace)
        collection = self.api.resource_path(*where)
        try:
            stored = self.api.create(collection, body, params=params, timeout=60)
        except ApiError as error:
            if error.reason != "AlreadyExists" or body["kind"] == "Pod":
                raise
            return self.replace(f"{collection}/{metadata['name']}", body, params)
        lasting = ("Namespace", "CustomResourceDefinition", "Pod", "Node", "PriorityClass")
        if not params and body["kind"] not in lasting and body["apiVersion"] != API_VERSION:
            self.created.append(f"{collection}/{stored['metadata']['name']}")
        return stored

    def replace(self, path, body, params=None):
        while True:
            version = {"resourceVersion": self.api.get(path)["metadata"]["resourceVersion"]}
            try:
                changed = body | {"metadata": body["metadata"] | version}
                return self.api.replace(path, changed, params=params)
            except ApiError as error:
                if error.reason != "Conflict":
                    raise

    def _audit_files(self):
        return sorted(self.installation.audit_dir.rglob("*.jsonl"))

    def _describe(self):
        pods = self.plane.kubectl("get", "pods,queues.gpuwarden.dev", "-A", "-o", "wide").stdout
        logs = [f"{each.log}:\n{_complaints(each)}" for each in self.installation.replicas]
        return "\n".join([pods[:4000], f"ledger: {self.ledger()}", *logs])


def refusal(act, *arguments, **options):
    """The message that the act is refused with."""
    try:
        act(*arguments, **options)
    except ApiError as error:
        return error.message
    raise AssertionError(f"not refused: {arguments}")


def _complaints(replica):
    lines = replica.log.read_text(errors="replace").splitlines()
    return "\n".join([each for each in lines if each[:1] != "{" and " INFO " not in each][-20:])


def policy_followers(replica):
    """Its live workers and controller, by pid, with the last digest that each logged."""
    live = {}
    for pid, digest in dict(_POLICY_LOADED.findall(replica.log.read_bytes())).items():
        with suppress(ProcessLookupError):
            if os.getpgid(int(pid)) == replica.pid:
                live[int(pid)] = digest.decode()
    return live


def _policy_digests(replica):
    if not replica.running or any(str(flag).startswith("--policies") for flag in replica.command):
        return ()
    return policy_followers(replica).values()


def _is_running(pod):
    return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]


def _names(pods):
    return sorted(pod["metadata"]["name"] for pod in pods)

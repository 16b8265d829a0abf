"""Whose a pod is, and the limit per user, on a real control plane."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.cluster.builders import deployment, document, job, pod, policy, queue, settings
from tests.cluster.gate import gpuwarden
from tests.cluster.people import people, per_user, user_of
from tests.cluster.scene import refusal
from webhook.cluster.api import Api, ApiError
from webhook.kube.names import QUEUE_LABEL, USER_ANNOTATION, WORKLOAD_ANNOTATION

HUB_LABEL = "hub.jupyter.org/username"
ANNOTATING = settings(users={"annotateWorkloads": True})


def forged(workload, user="bo"):
    return workload | {"metadata": workload["metadata"] | {"annotations": {USER_ANNOTATION: user}}}


def cron_job(name, **shape):
    inner = forged(job(name, 1, **shape))
    template = {
        "metadata": {"annotations": inner["metadata"]["annotations"]},
        "spec": inner["spec"],
    }
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": template}
    return document("batch/v1", "CronJob", name, spec=spec)


def stored(cluster, name):
    return json.loads(cluster.kubectl("get", name, "-o", "json", "--show-managed-fields").stdout)


def wait_settled(cluster, **totals):
    wanted = {"version": 2, "settled": totals, "pending": {}}
    cluster.wait_for(lambda: wanted.items() <= cluster.ledger().items())


def test_of_twenty_notebooks_of_one_person_on_two_replicas_exactly_two_are_admitted(cluster):
    def outcome(number):
        other = f"someone-{number}"
        claims = {USER_ANNOTATION: other, WORKLOAD_ANNOTATION: f"Job/{other}"}
        labels = {"component": "singleuser-server", HUB_LABEL: other}
        try:
            notebook = pod(f"notebook-{number}", 1, labels=labels, annotations=claims)
            return user_of(ada.create(cluster.path(None), notebook, timeout=60))
        except ApiError as error:
            return error.message

    (colleague,) = people(cluster, "bo")
    ada = Api.connect(cluster.plane.admin_kubeconfig_as("ada"))
    cluster.add_replica()
    cluster.apply(per_user("default", 8, 2))
    with ThreadPoolExecutor(20) as pool:
        outcomes = list(pool.map(outcome, range(20)))
    assert outcomes.count("ada") == 2
    denial = 'queue "default" allows each user 2 GPUs, and user "ada" has 2 in use'
    assert sum(denial in each for each in outcomes) == 18

    colleague("create", documents=[pod("colleague", 1, priority="build")])
    wait_settled(cluster, default={"gpu": 3000, "user/ada": 2000, "user/bo": 1000})
    for change in ({USER_ANNOTATION: "bo"}, {USER_ANNOTATION: None}, {WORKLOAD_ANNOTATION: "a/b"}):
        path = cluster.path(cluster.pods("component")[0]["metadata"]["name"])
        for target in (path, f"{path}/status"):
            assert "user: " in refusal(ada.patch, target, {"metadata": {"annotations": change}})


def test_a_preemptible_pod_past_the_limit_waits_and_scan_tries_a_lower_limit(cluster, tmp_path):
    ada, bo = people(cluster, "ada", "bo")
    cluster.add_node("gpu-1", gpus=8)
    cluster.apply(per_user("default", 8, 2))
    ada("create", documents=[pod(f"notebook-{n}", 1, priority="build") for n in range(2)])
    cluster.wait_running("notebook-0", "notebook-1")
    ada("create", documents=[pod("third", 1)])
    bo("create", documents=[pod("colleague", 1, priority="build")])
    cluster.wait_running("colleague")
    why = "why", "-n", cluster.namespace, "third"
    cluster.wait_for(lambda: 'user "ada"' in gpuwarden(cluster, *why, status=None).stdout)
    assert cluster.gated() == ["third"]

    (tmp_path / "queues.yaml").write_text(json.dumps(per_user("default", 8, 1)))
    scan = gpuwarden(cluster, "scan", "--policies", tmp_path, "-o", "json", status=1)
    assert [each["object"]["name"] for each in json.loads(scan.stdout)["offenders"]] == [
        "notebook-1"
    ]
    cluster.finish("notebook-0")
    cluster.wait_running("third")


def test_admission_and_the_leader_charge_the_same_top_workload_when_the_user_is_unknown(cluster):
    cluster.apply(per_user("default", 8, 1), cron_job("nightly", priority="build"))
    cluster.kubectl("create", "job", "first", "--from=cronjob/nightly")
    (first,) = cluster.wait_for(cluster.pods)
    assert first["metadata"]["annotations"] == {WORKLOAD_ANNOTATION: "CronJob/nightly"}
    key = f"user/{cluster.namespace}/CronJob/nightly"
    wait_settled(cluster, default={"gpu": 1000, key: 1000})

    cluster.kubectl("create", "job", "second", "--from=cronjob/nightly")
    denied = cluster.wait_for(lambda: cluster.records("denied"))[0]
    assert "CronJob/nightly (user unknown) has 1 in use" in denied["violations"][0]["message"]


def test_in_a_fair_queue_a_colleagues_job_is_first_in_line_and_starts_next(cluster):
    def line():
        rows = json.loads(gpuwarden(cluster, "pending", "-o", "json").stdout)
        return [(row["workload"], row["user"]) for row in rows]

    ada, bo = people(cluster, "ada", "bo")
    cluster.add_node("gpu-1", gpus=2)
    cluster.apply(ANNOTATING, queue("default", 2, ordering="Fair"))
    ada("apply", documents=[job("sweep", 1, parallelism=8)])
    cluster.wait_for(lambda: (len(cluster.running()), len(cluster.gated())) == (2, 6))
    bo("apply", documents=[job("single", 1)])
    cluster.wait_for(lambda: line() == [("Job/single", "bo"), ("Job/sweep", "ada")])

    cluster.finish(cluster.running()[0])
    cluster.wait_for(lambda: cluster.running("job-name=single"))
    assert (len(cluster.gated("job-name=sweep")), cluster.evicted()) == (6, [])


def test_without_annotate_workloads_a_workload_is_stored_as_submitted_and_not_believed(cluster):
    (ada,) = people(cluster, "ada")
    ada("create", documents=[job("plain", 1), forged(job("forged", 1))])
    assert "annotations" not in stored(cluster, "job/plain")["metadata"]
    assert stored(cluster, "job/forged")["metadata"]["annotations"] == {USER_ANNOTATION: "bo"}
    cluster.wait_for(lambda: list(map(user_of, cluster.pods())) == [None, None])


def test_an_annotated_deployment_shows_no_difference_or_conflict_and_does_not_roll(cluster):
    ada, bo = people(cluster, "ada", "bo")
    cluster.apply(ANNOTATING)
    ways = {"client": (), "server": ("--server-side",)}
    for name, flags in ways.items():
        manifest = [deployment(name, 1)]
        ada("apply", *flags, documents=manifest)
        cluster.wait_observed(name)
        first = stored(cluster, f"deployment/{name}")
        assert bo("diff", *flags, documents=manifest).stdout == ""
        bo("apply", *flags, documents=manifest)
        last = stored(cluster, f"deployment/{name}")
        assert (user_of(last), last["metadata"]["generation"]) == ("ada", 1)
        assert last["spec"] == first["spec"]
        assert "annotations" not in last["spec"]["template"]["metadata"]
    bo("replace", documents=[deployment("client", 1)])
    assert user_of(stored(cluster, "deployment/client")) == "ada"
    replica_sets = stored(cluster, "replicasets")["items"]
    assert [(user_of(each), each["metadata"]["generation"]) for each in replica_sets] == [
        ("ada", 1)
    ] * 2
    assert list(map(user_of, cluster.pods())) == ["ada", "ada"]


def test_nobody_can_put_a_colleagues_name_on_a_workload(cluster):
    ada, bo = people(cluster, "ada", "bo")
    cluster.apply(ANNOTATING)
    bo("create", documents=[cron_job("bos")])
    ada("create", documents=[forged(job("forged", 1, annotations={USER_ANNOTATION: "bo"}))])
    ada("annotate", "job/forged", f"{USER_ANNOTATION}=bo", "--overwrite")
    path = cluster.path("forged", kind="Job", api_version="batch/v1")
    cluster.api.patch(f"{path}/status", {"metadata": {"annotations": {USER_ANNOTATION: "bo"}}})
    assert user_of(cluster.api.get(path)) == "ada"
    ada("create", "job", "owned-by-bos", "--from=cronjob/bos")
    cluster.wait_for(lambda: list(map(user_of, cluster.pods())) == ["ada", "ada"])

    for replica in cluster.installation.replicas:
        replica.kill()
    ada("create", documents=[job("plain")])
    refused = ada("create", documents=[forged(job("in-the-outage"))], check=False)
    assert "failed calling webhook" in refused.stderr


def test_a_rule_sends_notebooks_to_a_shared_queue_that_their_namespace_may_use(cluster):
    rule = {"name": "shared", "match": {"labels": {"kind": "notebook"}}, "queue": {"default": "nb"}}
    cluster.apply(queue("team", 2, namespaces=[cluster.namespace]), queue("nb", 2))
    cluster.apply(policy("notebooks", rule))
    notebook = pod("notebook", 1, labels={"kind": "notebook"})
    assert f'namespace "{cluster.namespace}" may not use' in cluster.denial(notebook)

    cluster.apply(queue("nb", 2, namespaces=["*"]))
    pods = notebook, pod("other", 1), pod("chosen", 1, queue="team", labels={"kind": "notebook"})
    queues = [cluster.apply(each)["metadata"]["labels"][QUEUE_LABEL] for each in pods]
    assert queues == ["nb", "team", "team"]

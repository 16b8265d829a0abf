import pytest
import yaml
from msgspec.structs import replace

from tests.audit.records import decided, denial, write_log
from tests.cluster.builders import container, deployment, job, pod, policy, queue
from tests.cluster.distributed import kubeflow_job, role
from tests.cluster.gangs import bare_member
from tests.cluster.models import CLOUD, model_queue, three_models
from tests.cluster.people import per_user
from webhook.audit.grants import grant_records
from webhook.policy.loading import load_folder, load_objects
from webhook.policy.syntax import epoch_seconds


def at_most(gpus, **rule):
    return policy("p", {"name": "size", "maximum": {"perPod": {"gpu": gpus}}, **rule})


def require(expression):
    return policy("q", {"name": "cel", "require": {"expression": expression}})


TODAY = [queue("default", 4), at_most(2)]


@pytest.fixture
def replay(tmp_path, audit):
    today = load_objects(TODAY)
    records = [
        decided(pod("big", 4), today),
        decided(pod("chat", 2, priority="inference"), today, {"default": 3}),
        decided(job("tune", 2), today),
        decided(deployment("api", 1, replicas=4, priority="inference"), today),
    ]
    write_log(tmp_path / "audit", records)

    def run(*proposed, output="json"):
        (tmp_path / "proposed").mkdir(exist_ok=True)
        (tmp_path / "proposed/all.yaml").write_text(yaml.safe_dump_all(proposed))
        sources = tmp_path / "audit", "--policies", tmp_path / "proposed"
        return audit("replay", *sources, "-o", output)

    return run


@pytest.mark.parametrize(
    ("proposed", "changes"),
    [
        (TODAY, {}),
        ([queue("default", 4), at_most(4)], {"Pod/big": "allowed"}),
        ([queue("default", 4), at_most(2, mode="Warn")], {"Pod/big": "warned"}),
        ([queue("default", 4), at_most(1)], {"Job/tune": "denied"}),
        ([queue("default", 5), at_most(2)], {"Pod/chat": "allowed"}),
        ([queue("default", 3), at_most(2)], {"Deployment/api": "denied"}),
        (
            [*TODAY, require("!object.metadata.labels.exists(k, k == 'app')")],
            {"Deployment/api": "denied"},
        ),
    ],
)
def test_replay_names_the_decisions_that_would_change(replay, proposed, changes):
    result = replay(*proposed).json
    assert {each["workload"]: each["now"] for each in result["changes"]} == changes
    assert (result["replayed"], result["undecided"]) == (4, [])


def test_rule_that_reads_what_records_leave_out_is_named_and_changes_nothing(replay):
    result = replay(*TODAY, require("object.spec.containers.all(c, has(c.args))"), output="text")
    assert "0 of 4 recorded decisions would change" in result.out
    assert "q/cel needs args, which records leave out" in result.err


def test_pod_that_would_move_to_another_queue_says_that_its_use_is_unknown(replay):
    result = replay(queue("new", 4, namespaces=["team-a"]), at_most(2)).json
    assert [(each["workload"], each["now"]) for each in result["changes"]] == [
        ("Pod/chat", "allowed")
    ]
    assert [(each["rule"], each["records"]) for each in result["undecided"]] == [("quota", 1)]


def test_denial_for_an_environment_value_stands(tmp_path, audit):
    sneaky = container(env=[{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}])
    record = decided(pod("sneaky", containers=[sneaky]), load_folder(None))
    write_log(tmp_path, [record, denial("kept-no-pod")])
    result = audit("replay", tmp_path, "-o", "json").json
    assert (record.decision, result["changes"], result["notReplayable"]) == ("denied", [], 1)
    assert result["undecided"][0]["needs"] == ["env values"]


@pytest.mark.parametrize(("quota", "changed"), [(4, []), (5, ["PyTorchJob/uneven"])])
def test_a_gang_is_replayed_whole(tmp_path, audit, quota, changed):
    roles = {"Master": role(1, 2), "Worker": role(3, 1)}
    uneven = kubeflow_job("PyTorchJob", "uneven", roles, labels={"priorityClassName": "build"})
    manifests = uneven, bare_member("ring", "ring", 4, priority="build")
    write_log(tmp_path / "audit", [decided(each, load_objects(TODAY)) for each in manifests])
    (tmp_path / "proposed").mkdir()
    (tmp_path / "proposed/all.yaml").write_text(yaml.safe_dump(queue("default", quota)))
    done = audit("replay", tmp_path / "audit", "--policies", tmp_path / "proposed", "-o", "json")
    assert [each["workload"] for each in done.json["changes"]] == changed


def test_a_replay_chooses_the_gpu_model_again_and_says_where_it_lacks_the_nodes(tmp_path, audit):
    today = load_objects([three_models(), model_queue("default", l4=1)])
    shapes = {"free": {}, "by-cloud": {"nodeSelector": {CLOUD: "nvidia-l4"}}}
    pods = [pod(name, 2, priority="inference", **shape) for name, shape in shapes.items()]
    records = [decided(each, today) for each in pods]
    assert (records[0].gpu_model, records[0].usage[-1].resource) == ("l4", "model/l4")
    write_log(tmp_path / "audit", records)
    proposed = [three_models(), model_queue("default", l4=1, h100=2)]
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(proposed))
    result = audit("replay", tmp_path / "audit", "--policies", tmp_path / "all.yaml", "-o", "json")
    assert {"Pod/free": "allowed"}.items() <= {
        each["workload"]: each["now"] for each in result.json["changes"]
    }.items()
    assert {each["rule"]: each["records"] for each in result.json["undecided"]}["model"] == 1


@pytest.mark.parametrize(("limit", "changes"), [(2, []), (3, ["allowed"])])
def test_a_limit_per_user_is_replayed_against_that_users_gpus(tmp_path, audit, limit, changes):
    today = load_objects([per_user("default", 8, 2)])
    write_log(tmp_path / "audit", [decided(pod("nb", 1, priority="build"), today, {"default": 2})])
    (tmp_path / "all.yaml").write_text(yaml.safe_dump(per_user("default", 8, limit)))
    done = audit("replay", tmp_path / "audit", "--policies", tmp_path / "all.yaml", "-o", "json")
    assert ([each["now"] for each in done.json["changes"]], done.json["undecided"]) == (changes, [])


def test_each_record_is_replayed_with_the_grants_of_its_own_time(tmp_path, audit):
    proposed = queue("default", 1)
    grant = {"gpus": 1, "from": "2026-03-01", "until": "2026-03-08"}
    proposed["spec"]["resources"]["gpu"]["grants"] = [grant]
    times = {
        "before": "2026-02-28T23:59:59.999Z",
        "first": "2026-03-01T00:00:00.000Z",
        "after": "2026-03-08T00:00:00.000Z",
        "last": "2026-03-07T23:59:59.999Z",
    }
    today = load_objects([queue("default", 1)])
    records = [
        replace(decided(pod(name, 1, priority="inference"), today, {"default": 1}), time=time)
        for name, time in times.items()
    ]
    (began,) = grant_records(today, load_objects([proposed]).at(epoch_seconds("2026-03-01")))
    write_log(tmp_path / "audit", [*records, began])
    (tmp_path / "all.yaml").write_text(yaml.safe_dump(proposed))
    done = audit("replay", tmp_path / "audit", "--policies", tmp_path / "all.yaml", "-o", "json")
    changes = [(each["workload"], each["was"], each["now"]) for each in done.json["changes"]]
    assert changes == [("Pod/first", "denied", "allowed"), ("Pod/last", "denied", "allowed")]
    assert (done.json["replayed"], done.json["notReplayable"], done.json["undecided"]) == (4, 0, [])

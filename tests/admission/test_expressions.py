import pytest

from tests.cluster.builders import deployment, document, pod, policy, queue
from webhook.kube.names import API_VERSION
from webhook.kube.review import User
from webhook.offline.applier import Applier
from webhook.policy.loading import load_folder, load_objects
from webhook.policy.source import Document

CLASSES = load_folder(None).classes
FAILING = ["object.spec.absent", "object.spec.containers", "quantity('x') > 1", "1 / 0 == 1"]
NO_GPUS = {"maximum": {"perPod": {"gpu": 0}}}
ROOMY = {"maximum": {"perPod": {"gpu": 8}}}
DEADLINE = {"defaults": {"activeDeadlineSeconds": 5}}


def applied_under(rule, *others, manifest=None):
    policies = load_objects([policy("p", {"name": "r", **rule}), queue("default", 4), *others])
    cluster = Applier(policies, CLASSES, 0, "lab")
    cluster.user = User("team-a-engineer", ("team-a",))
    manifest = manifest or deployment("web", 2, priority="inference", memory="1Gi")
    return cluster.apply(Document(manifest, "f"))


def require(expression, message=""):
    return {"require": {"expression": expression, "message": message}}


def exception(expression):
    spec = {"rules": ["p/r"], "reason": "why", "expires": "2099-01-01"}
    spec["match"] = {"expression": expression}
    return document(API_VERSION, "PolicyException", "e", spec=spec)


@pytest.mark.parametrize(
    "truth",
    [
        "object.kind == 'Pod' && object.metadata.name.startsWith('web')",
        "request.userInfo.username == 'team-a-engineer' && 'team-a' in request.userInfo.groups",
        "request.namespace == 'lab' && namespaceLabels['kubernetes.io/metadata.name'] == 'lab'",
        "gpus == 2 && gpus < 2.5 && gpus * 8.0 == 16.0",
        "queue == 'default' && priorityClass == 'inference' && !preemptible",
        "owners[0].group == 'apps' && owners[0].kind == 'Deployment' && owners[0].name == 'web'",
        "quantity(object.spec.containers[0].resources.requests.memory) == quantity('1024Mi')",
        "quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('500m') < 1",
        "!object.spec.?hostNetwork.orValue(false) && 'A/b'.lowerAscii().split('/')[0] == 'a'",
    ],
)
def test_an_expression_sees_the_pod_and_what_is_known_of_it(truth):
    assert applied_under(require(truth)).decision.allowed
    (denial,) = applied_under(require(f"!({truth})")).decision.denials
    assert "no answer" not in denial.message


@pytest.mark.parametrize("failing", FAILING)
def test_an_error_or_a_non_boolean_is_never_a_pass(failing):
    for rule in (
        require(failing),
        ROOMY | {"match": {"expression": failing}},
        ROOMY | {"exclude": {"expression": failing}},
        DEADLINE | {"match": {"expression": failing}},
        {"priority": {"default": "train"}, "match": {"expression": failing}},
    ):
        (denial,) = applied_under(rule).decision.denials
        assert "has no answer" in denial.message
    assert not applied_under(NO_GPUS, exception(failing)).decision.allowed


def test_match_exclude_and_exceptions_follow_their_expressions():
    for truth, holds in (("gpus > 1", True), ("gpus > 2", False)):
        assert applied_under(NO_GPUS | {"match": {"expression": truth}}).decision.allowed != holds
        assert applied_under(NO_GPUS | {"exclude": {"expression": truth}}).decision.allowed == holds
        assert applied_under(NO_GPUS, exception(truth)).decision.allowed == holds


def test_an_expression_is_not_run_on_pods_that_the_other_fields_rule_out():
    assert applied_under(
        NO_GPUS | {"match": {"gpu": False, "expression": FAILING[0]}}
    ).decision.allowed


def test_an_expression_that_fails_only_before_mutation_does_not_skip_the_mutation():
    stamped = "object.metadata.labels['gpuwarden.dev/queue'] == 'default'"
    applied = applied_under(DEADLINE | {"match": {"expression": stamped}}, manifest=pod("p", 1))
    assert applied.pods[0].subject.pod.spec.active_deadline_seconds == 5


def test_a_failure_obeys_the_rules_mode():
    decision = applied_under(require(FAILING[0]) | {"mode": "Warn"}).decision
    assert decision.allowed
    assert "has no answer" in decision.warnings[0]


def test_a_runaway_loop_is_stopped():
    digits = str(list(range(200)))
    assert not applied_under(require(f"{digits}.all(a, {digits}.all(b, true))")).decision.allowed


def test_a_message_quotes_values_and_never_evaluates_them():
    message = "{{ gpus }} for {{ object.metadata.annotations.a }}, {{ object.absent }}"
    manifest = pod("p", 2, annotations={"a": "{{ queue }}"})
    (denial,) = applied_under(require("false", message), manifest=manifest).decision.denials
    assert denial.message == 'pod "p": 2 for {{ queue }}, {{ object.absent }}'

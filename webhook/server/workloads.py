"""Reviews of anything that creates pods."""

import msgspec

from webhook.admission.decision import Decision
from webhook.admission.marks import USER, mark_patch
from webhook.admission.workload_user import workload_user
from webhook.admission.workloads import (
    as_relabelling,
    asks_for_nothing_new,
    dry_run_templates,
    is_relabelled,
    validate_workload,
)
from webhook.kube.meta import Json, Metadata, Owner
from webhook.kube.patch import Operation
from webhook.kube.pod import Pod
from webhook.kube.review import MalformedReviewError
from webhook.kube.workloads import Workload
from webhook.server.backend import Backend, Call


def mutate(call: Call, backend: Backend) -> list[Operation]:
    """Never touches a template: a mutated ReplicaSet would make its Deployment loop."""
    request, settings = call.request, call.policies.settings
    if not settings.annotate_workloads or request.operation not in ("CREATE", "UPDATE"):
        return []
    new = _read(request.object).metadata
    old = _read(request.old_object).metadata if request.operation == "UPDATE" else None

    def read_owners() -> tuple[Owner, ...]:
        return backend.facts(call, [Pod(Metadata(owner_references=new.owner_references))]).owners

    user = workload_user(new, old, request.user_info, settings, read_owners)
    return [] if user == (USER.on(new) or "") else mark_patch(new, {USER: user})


def validate(call: Call, backend: Backend) -> Decision:
    request = call.request
    if request.sub_resource or request.operation not in ("CREATE", "UPDATE"):
        return Decision()
    workload = _read(request.object)
    old = _read(request.old_object) if request.operation == "UPDATE" else None
    # If a controller created it, its top owner was validated, and its pods will be.
    made_by_controller = any(each.controller for each in workload.metadata.owner_references)
    must_pass = old is not None and asks_for_nothing_new(workload, old)
    if made_by_controller or (old and must_pass and not is_relabelled(workload, old)):
        return Decision()
    try:
        decision = _decide(call, backend, workload, old)
    except msgspec.ValidationError as error:
        advice = f"a pod template of {workload.title} cannot be read: {error}."
        return Decision(advice=(f"{advice} Its pods will be validated when created.",))
    if must_pass:
        decision = as_relabelling(decision, workload)
    if decision.allowed and not request.dry_run:
        backend.workload_admitted(workload)
    return decision


def _decide(call: Call, backend: Backend, workload: Workload, old: Workload | None) -> Decision:
    # The workload's own labels can name a queue or a class, as its templates' can.
    pods = [Pod(Metadata(labels=workload.metadata.labels))] + [
        msgspec.convert({"metadata": each.metadata, "spec": each.spec}, Pod)
        for each in workload.templates
    ]
    facts = backend.facts(call, pods)
    replaced = dry_run_templates(old, call.policies, facts) if old else []
    return validate_workload(workload, dry_run_templates(workload, call.policies, facts), replaced)


def _read(raw: msgspec.Raw) -> Workload:
    try:
        return Workload.of(msgspec.json.decode(raw, type=Json))
    except msgspec.DecodeError as error:
        raise MalformedReviewError(f"the review's object is not an object: {error}") from None

"""Puts back what we injected when `kubectl apply` of an unchanged pod would drop it.

kubectl replaces whole lists of tolerations and terms, and the API server then refuses the update
because those fields are immutable. Anything else that was dropped is left to fail as usual.
"""

from collections.abc import Iterable

from webhook.admission.actions import placement
from webhook.admission.class_choice import labelled_class
from webhook.kube import patch
from webhook.kube.meta import Owner
from webhook.kube.patch import Operation
from webhook.kube.pod import Pod
from webhook.policy.documents import Placement
from webhook.policy.policy_set import Rule


def restore(
    new: Pod, old: Pod, rules: Iterable[Rule], owners: tuple[Owner, ...]
) -> list[Operation]:
    actions = [rule.action for rule in rules if isinstance(rule.action, Placement)]
    was, affinity = old.spec, old.spec.node_affinity

    ours = placement.tolerations_of(actions)
    dropped = [
        each for each in was.tolerations if each in ours and each not in new.spec.tolerations
    ]
    operations = patch.append("/spec/tolerations", new.spec.tolerations, dropped)

    # In the old order, since the API server compares the lists as they are.
    ours_required, ours_preferred = (
        placement.requirements_of(actions),
        placement.preferences_of(actions),
    )
    filled = [term for term in affinity.terms if term.match_expressions]
    required = [
        each
        for term in sorted(filled, key=lambda term: len(term.match_expressions))
        for each in term.match_expressions
        if each in ours_required and all(each in other.match_expressions for other in filled)
    ]
    preferred = [each for each in affinity.preferred if each in ours_preferred]
    operations += placement.add_affinity(new.spec, required, preferred)

    overridden = labelled_class(owners, new.metadata.labels) == was.priority_class_name
    if was.priority_class_name not in ("", new.spec.priority_class_name) and overridden:
        operations.append(patch.add("/spec/priorityClassName", was.priority_class_name))
    return operations

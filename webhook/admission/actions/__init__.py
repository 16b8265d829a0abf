"""What a rule can do. A new action is one file here and one line in a table."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from webhook.admission.actions import (
    defaults,
    device_variables,
    maximum,
    placement,
    priority,
    require,
)
from webhook.admission.subject import Subject
from webhook.kube.patch import Operation
from webhook.policy import documents

# Gets every matching rule's action at once, in order, and returns one patch for them all.
Mutation = Callable[[Sequence[Any], Subject], list[Operation]]
# Gets one rule's action, and yields a message for each thing that is wrong.
Check = Callable[[Any, Subject], Iterable[str]]

MUTATIONS: dict[type[documents.Action], Mutation] = {
    documents.Placement: placement.mutate,
    documents.Defaults: defaults.mutate,
}
CHECKS: dict[type[documents.Action], Check] = {
    documents.Priority: priority.check,
    documents.Maximum: maximum.check,
    documents.Require: require.check,
    documents.DeviceVariables: device_variables.check,
}

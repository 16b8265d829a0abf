"""A model of the native scheduler: it spreads pods, and preempts by priority alone."""

from collections.abc import Collection, Iterable

from webhook.planner.records import NodeRecord, PodRecord
from webhook.queues.preemption import highest, preemption_victims
from webhook.queues.room import Host, Hosts, fits


def schedule(
    nodes: Iterable[NodeRecord], pods: Collection[PodRecord]
) -> tuple[dict[str, str], list[tuple[PodRecord, str, list[PodRecord]]]]:
    """The node of each pod that is bound now; and who preempts where, and whom."""
    pending = [pod for pod in pods if not (pod.node or pod.gated or pod.gated_by_others)]
    if not pending:
        return {}, []
    hosts = Hosts(nodes, pods, {pod.uid for pod in pods if pod.deletion_deadline is not None})
    bindings, preemptions = {}, []
    # A nominated node is kept from pods of the same priority and below.
    for pod in sorted(pending, key=lambda each: (-each.priority, not each.nominated)):
        nominated = hosts.named.get(pod.nominated)
        if host := _free_host(pod, nominated, hosts):
            bindings[pod.uid] = host.name
            hosts.place(pod, host)
        elif nominated and hosts.soon.holds(pod.shape, nominated):
            hosts.place(pod, nominated)
        elif pod.preempts and (choice := _cheapest_preemption(pod, hosts)):
            host, victims = choice
            preemptions.append((pod, host.name, victims))
            for victim in victims:
                hosts.vacate(victim)
            hosts.place(pod, host)
    return bindings, preemptions


def _free_host(pod: PodRecord, nominated: Host | None, hosts: Hosts) -> Host | None:
    if nominated and hosts.now.holds(pod.shape, nominated):
        return nominated
    return next(hosts.nearest(pod.shape, hosts.now), None)


def _cheapest_preemption(pod: PodRecord, hosts: Hosts) -> tuple[Host, list[PodRecord]] | None:
    choices = []
    for host in hosts.empty.fitting(pod.shape):
        lower = [each for each in host.residents if each.priority < pod.priority]
        if lower and fits(pod.shape.needs, host.without(lower)):
            choices.append((host, preemption_victims(pod, host, lower)))
    return min(choices, key=lambda choice: (highest(choice[1]), len(choice[1])), default=None)

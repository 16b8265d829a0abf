"""The leader's picture of every node."""

from collections.abc import Callable, Iterable

from webhook.cluster.api import Api
from webhook.cluster.watch import Watch
from webhook.kube.node import Node
from webhook.planner.records import NodeRecord, node_record


class Nodes:
    def __init__(self, api: Api, on_change: Callable[[], object]) -> None:
        self.records: dict[str, NodeRecord] = {}  # replaced, never changed, so it needs no lock
        self._on_change = on_change
        self.watch = Watch(
            api,
            "/api/v1/nodes",
            Node,
            on_list=self._listed,
            on_change=self._changed,
            on_delete=self._deleted,
        )

    def _listed(self, nodes: Iterable[Node]) -> None:
        self._publish({node.metadata.name: node_record(node) for node in nodes})

    def _changed(self, node: Node) -> None:
        record = node_record(node)
        if record != self.records.get(record.name):  # Most events are heartbeats.
            self._publish(self.records | {record.name: record})

    def _deleted(self, node: Node) -> None:
        gone = node.metadata.name
        self._publish({name: record for name, record in self.records.items() if name != gone})

    def _publish(self, records: dict[str, NodeRecord]) -> None:
        self.records = records
        self._on_change()

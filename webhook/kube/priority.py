"""Priority classes."""

from collections.abc import Iterable

from webhook.kube.meta import Metadata, View

# Every cluster has these two.
SYSTEM_VALUES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


class PriorityClass(View, frozen=True):
    metadata: Metadata = Metadata()
    value: int = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"


class PriorityClasses(View, frozen=True):
    values: dict[str, int]
    global_default: str = ""
    # False offline, where a class that we do not know may still exist in the cluster.
    complete: bool = True
    non_preempting: frozenset[str] = frozenset()

    def preemption_policy(self, name: str) -> str:
        return "Never" if name in self.non_preempting else "PreemptLowerPriority"

    @classmethod
    def of(cls, classes: Iterable[PriorityClass], complete: bool = True) -> "PriorityClasses":
        # Of several global defaults, the API server takes the lowest.
        by_value = sorted(classes, key=lambda each: each.value)
        default = next((each.metadata.name for each in by_value if each.global_default), "")
        values = {each.metadata.name: each.value for each in by_value}
        never = (each.metadata.name for each in by_value if each.preemption_policy == "Never")
        return cls(values | SYSTEM_VALUES, default, complete, frozenset(never))

    @classmethod
    def offline(cls, *sources: Iterable[PriorityClass]) -> "PriorityClasses":
        """What files tell of a cluster's classes. A later source's class replaces an earlier's."""
        by_name = {each.metadata.name: each for source in sources for each in source}
        return cls.of(by_name.values(), complete=False)

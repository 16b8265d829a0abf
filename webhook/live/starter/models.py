"""Finds a cluster's GPU models from its nodes' labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from webhook.kube.gpu_nodes import MODEL_LABELS, MODEL_NUMBER, GpuNode
from webhook.kube.names import OTHER_MODEL
from webhook.policy.documents import Expression, GpuModelSpec, Selector

_VENDOR_WORDS = ("amd", "geforce", "instinct", "nvidia", "quadro", "tesla")
# A share or a slice of a GPU is not the same thing as the whole one.
_PARTITION_WORDS = ("mig", "shared")


def discover_models(nodes: Sequence[GpuNode]) -> tuple[GpuModelSpec, ...]:
    """No node matches two of them. The smallest pool comes first, to spare the larger ones."""
    coverage = Counter(key for node in nodes for key in MODEL_LABELS if node.labels.get(key))
    keys = sorted(MODEL_LABELS, key=lambda key: -coverage[key])
    pools: dict[tuple[str, str], list[GpuNode]] = defaultdict(list)
    for node in nodes:
        if key := next((each for each in keys if node.labels.get(each)), None):
            pools[key, node.labels[key]].append(node)

    short_names = Counter(_short_name(value) for _, value in pools)
    models: dict[str, GpuModelSpec] = {}
    for key, value in sorted(pools, key=lambda pool: (sum(n.gpus for n in pools[pool]), pool)):
        # Nodes that have this label as well, but belong to a model of another label.
        overlapping = {
            other: None
            for (other, _), members in pools.items()
            if other != key and any(node.labels.get(key) == value for node in members)
        }
        selector = Selector({key: value}, tuple(Expression(k, "DoesNotExist") for k in overlapping))
        name = next(n for n in _names(key, value, short_names, pools) if n not in models)
        models[name] = GpuModelSpec(name, selector)
    return tuple(models.values())


def _names(
    key: str, value: str, short_names: Counter[str], pools: Collection[tuple[str, str]]
) -> Iterator[str]:
    """Candidate names, shortest first: `a100`, `a100-80gb`, `a100-80gb-gke`."""
    short, full = _short_name(value), _full_name(value)
    if short_names[short] == 1:
        yield short
    if sum(_full_name(other) == full for _, other in pools) == 1:
        yield full
    yield f"{full}-{MODEL_LABELS[key]}"
    yield from (f"{full}-{number}" for number in range(2, len(pools) + 2))


def _words(value: str) -> list[str]:
    return [word for word in re.findall("[a-z0-9]+", value.lower()) if word not in _VENDOR_WORDS]


def _full_name(value: str) -> str:
    name = "-".join(_words(value))[:50].rstrip("-")
    return name if name not in ("", OTHER_MODEL) else "gpu"


def _short_name(value: str) -> str:
    """`NVIDIA-A100-SXM4-40GB-MIG-1g.5gb` is `a100-mig-1g-5gb`."""
    words = _words(value)
    if number := next(filter(MODEL_NUMBER.fullmatch, words), None):
        start = next((i for i, word in enumerate(words) if word in _PARTITION_WORDS), len(words))
        return _full_name("-".join([number, *words[start:]]))
    return _full_name(value)

import msgspec
import pytest

from tests.cluster.builders import node, pod, policy
from webhook.kube.affinity import REQUIRED
from webhook.kube.node import Node
from webhook.kube.pod import Pod
from webhook.live.why.node_rules import unmatched_rule
from webhook.policy.loading import load_objects

POOL = {"key": "pool", "operator": "In", "values": ["gpu"]}
FAST = {"key": "fast", "operator": "Exists"}
OWN = {"key": "zone", "operator": "In", "values": ["east"]}
RULES = (
    {"name": each["key"], "placement": {"nodeAffinity": {"required": [each]}}}
    for each in (POOL, FAST)
)
POLICIES = load_objects([policy("p", *RULES)])


@pytest.mark.parametrize(
    ("required", "nodes", "rule"),
    [
        ([POOL], [(8, {})], "p/pool"),
        ([POOL], [(8, {"pool": "gpu"})], None),
        ([POOL], [], None),
        ([POOL], [(8, {}), (0, {"pool": "gpu"})], "p/pool"),
        ([POOL, FAST], [(8, {"pool": "gpu"})], "p/fast"),
        ([POOL, FAST], [(8, {"pool": "gpu"}), (8, {"fast": ""})], "p/fast"),
        ([OWN, POOL], [(8, {"zone": "east"}), (8, {"pool": "gpu"})], "p/pool"),
        ([OWN, POOL], [(8, {"pool": "gpu"})], None),
        ([OWN], [(8, {})], None),
    ],
)
def test_a_rule_is_named_only_when_its_own_affinity_leaves_no_node(required, nodes, rule):
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": required}]}}}
    cluster = [
        node(f"n{n}", gpus, labels=labels, taints=[]) for n, (gpus, labels) in enumerate(nodes)
    ]
    waiting = msgspec.convert(pod("p", 1, affinity=affinity), Pod)
    found = unmatched_rule(waiting, POLICIES, msgspec.convert(cluster, list[Node]))
    assert (found and found.rule) == rule

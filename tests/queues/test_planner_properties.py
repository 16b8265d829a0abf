"""What holds for any tree and any order of events, with the scheduler's model in the loop."""

from collections import Counter
from itertools import count

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.cluster import builders
from tests.queues.scenes import BUILD, BUILD_PREEMPTIBLE, GPU, INFERENCE, TRAIN, node, pod
from webhook.offline.simulation.world import World
from webhook.policy.loading import load_objects

PRIORITIES = [TRAIN, TRAIN, TRAIN, BUILD_PREEMPTIBLE, BUILD, INFERENCE]


def random_world(dice):
    documents, parents = [], {}
    for index in range(dice.randint(2, 6)):
        name = f"q{index}"
        parents[name] = dice.choice([None, None, *parents])
        quota = dice.choice([None, 0, 1, 2, 4])
        limit = dice.choice([None, None, (quota or 0) + dice.randint(1, 5)])
        more = {"weight": dice.choice([0, 1, 1, 3]), "priority": dice.choice([100, 100, 200])}
        documents.append(builders.queue(name, quota, limit, parent=parents[name], **more))
    reclaim = {"minRuntime": dice.choice(["0s", "10m"])}
    documents.append(
        builders.settings(reclaim=reclaim, fairShare={"kValue": dice.choice([0, 1, 5])})
    )
    policies = load_objects(documents)
    nodes = [node(f"n{i}", dice.choice([2, 4, 8]), cpu=16) for i in range(dice.randint(1, 3))]
    return World(policies.queues, policies.settings, nodes, grace=30)


def levels(world, each):
    return list(world.queues.get(each.queue).path_to_root())


def gpus_by_level(world, pods):
    totals = Counter()
    for each in pods:
        totals.update(dict.fromkeys(levels(world, each), each.request.gpu))
    return totals


def surely_in_quota(world, victim, pods):
    """Even if every pod that ranks with it or above were counted first."""
    before = [p for p in pods if (-p.priority, p.created) <= (-victim.priority, victim.created)]
    totals = gpus_by_level(world, before)
    return all(totals[level] <= level.quota.gpu for level in levels(world, victim))


def check_turn(world, now):
    before = list(world.pods.values())
    turn = world.turn(now)
    counted = [each for each in world.pods.values() if not each.gated]
    assert all(gpus <= level.limit.gpu for level, gpus in gpus_by_level(world, counted).items())
    firm = gpus_by_level(world, [each for each in counted if not each.preemptible])
    assert all(gpus <= level.quota.gpu for level, gpus in firm.items())
    freed = {release.pod.uid for release in turn.plan.releases}
    assert all(each.uid in freed or each.uid in turn.plan.holds for each in before if each.gated)
    assert len({each.uid for each in turn.evicted}) == len(turn.evicted)

    staying = [
        each for each in before if each.deletion_deadline is None and each not in turn.evicted
    ]
    for eviction in turn.plan.evictions:
        for victim in (each.pod for each in eviction.victims):
            assert victim.preemptible
            if victim.queue == eviction.pod.queue:
                assert victim.priority < eviction.pod.priority
            else:
                assert not surely_in_quota(world, victim, before)
        check_room_was_made(world, eviction, turn.plan.memory.promises[eviction.pod.uid], staying)
    return turn


def check_room_was_made(world, eviction, node_name, staying):
    claimant = eviction.pod
    totals = gpus_by_level(
        world, [claimant, *(each for each in staying if not each.gated and each != claimant)]
    )
    assert all(totals[level] <= level.limit.gpu for level in levels(world, claimant))
    if not node_name:
        assert not any(victim.pod.node for victim in eviction.victims)
        return
    (host,) = (each for each in world.nodes if each.name == node_name)
    there = [each for each in staying if each.node == node_name]
    if all(victim.cause == "Displaced" for victim in eviction.victims) and any(
        level.limit.gpu < 10**6 for level in levels(world, claimant)
    ):  # The victims may be for the limit, and the room the scheduler's to make.
        there = [each for each in there if each.priority >= claimant.priority or each.protected]
    assert sum(each.request.gpu for each in [*there, claimant]) <= host.allocatable[GPU]
    assert sum(each.request["cpu"] for each in [*there, claimant]) <= host.allocatable["cpu"]


def let_go(world, dice, chance):
    going = [uid for uid, each in world.pods.items() if each.deletion_deadline is not None]
    for uid in going:
        if dice.random() < chance:
            del world.pods[uid]
    return going


def play(dice):
    world, serial, now = random_world(dice), count(), 0
    leaves = [each.name for each in world.queues if each.is_leaf]

    def add(new):
        number = next(serial)
        fresh = {
            "gated": True,
            "node": "",
            "nominated": "",
            "deletion_deadline": None,
            "started": 0,
        }
        world.pods[f"p{number}"] = replace(new, uid=f"p{number}", created=number, **fresh)

    def turn():
        """Controllers replace every pod that is evicted or preempted."""
        done = check_turn(world, now)
        for victim in (*done.evicted, *done.preempted):
            add(victim)
        return done

    for _ in range(40):
        event = dice.random()
        if event < 0.7:
            size, priority = dice.choice([1, 1, 2, 4]), dice.choice(PRIORITIES)
            add(pod("p", dice.choice(leaves), size, priority, cpu=dice.choice([0, 2, 8])))
        elif event < 0.85 and world.pods:
            del world.pods[dice.choice(list(world.pods))]
        else:
            let_go(world, dice, 1)
            now += 700
            world.past_usage = {each.name: dice.random() / 2 for each in world.queues}
        if dice.random() < 0.7:
            turn()
        let_go(world, dice, 0.4)
    for _ in range(60):
        if not (bool(let_go(world, dice, 1)) | turn().changed):
            return
    raise AssertionError("with no new input and a fixed clock, the plan does not come to rest")


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(st.randoms(use_true_random=True))
def test_bounds_hold_evictions_are_just_and_useful_and_the_plan_comes_to_rest(dice):
    play(dice)

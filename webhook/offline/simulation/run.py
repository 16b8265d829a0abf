"""One run of a scenario, from event to event."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from math import inf
from random import Random

import msgspec

from webhook.errors import InputError
from webhook.kube.quantity import thousandths
from webhook.kube.resources import Resources
from webhook.offline.simulation.calendar import Calendar
from webhook.offline.simulation.results import Meter, Result, span
from webhook.offline.simulation.scenario import MOST_AT_ONCE, Scenario, Setup, choices
from webhook.offline.simulation.submission import Template
from webhook.offline.simulation.world import World
from webhook.planner.records import NodeRecord, PodRecord
from webhook.planner.shares import Shares
from webhook.planner.status import cluster_status
from webhook.policy.settings import seconds
from webhook.quota.history import History


class _Job(msgspec.Struct):
    stream: int
    template: PodRecord
    left: float  # seconds of work
    waiting_since: float | None
    fresh: bool = True  # it has never started


def simulate(
    setup: Setup,
    templates: Sequence[Sequence[Template]],
    k_value: float,
    on_progress: Callable[[float], object] = lambda _: None,
) -> Result:
    """`on_progress` hears how much of the run is done, from 0 to 1."""
    return _Run(setup, templates, k_value).to_the_end(on_progress)


class _Run:
    def __init__(self, setup: Setup, templates: Sequence[Sequence[Template]], k: float) -> None:
        scenario, tree = setup.scenario, setup.policies.queues
        self._streams, self._templates = scenario.jobs, templates
        self._duration, self._step = seconds(scenario.duration), seconds(scenario.step)
        settings = msgspec.structs.replace(setup.policies.settings, k_value=k)
        self._world = World(tree, settings, _nodes(scenario), seconds(scenario.grace_period))
        self._calendar = Calendar(tree, setup.start)
        in_play = {each.pod.queue for sizes in templates for each in sizes}
        self._queues = [each.name for each in tree if each.name in in_play]
        self._meter = Meter(self._duration, self._queues)
        # Each stream draws by itself, so that runs with different settings get the same jobs.
        self._dice = [Random(f"{scenario.seed}/{index}") for index in range(len(templates))]
        self._jobs: dict[str, _Job] = {}  # by the uid of the pod
        self._denied: list[_Job] = []  # for want of quota; their controllers keep trying
        self._agenda: list[tuple[float, int, Callable[[], object]]] = []
        self._serial = count()
        self._now = 0.0
        for index, stream in enumerate(scenario.jobs):
            self._at(seconds(stream.start), partial(self._arrive, index))

    def to_the_end(self, on_progress: Callable[[float], object]) -> Result:
        world, calendar, history = self._world, self._calendar, History(version=1, at=0)
        state, retry_all_at = world.state, 0.0
        gpus = Resources.of(state.capacity.gpus)
        while True:
            if calendar.queues is not world.queues:
                world.set_queues(calendar.queues)
                state = world.state
            state.set_budgets_used(calendar.budgets_used())
            if self._now >= retry_all_at:
                state.past_usage, retry_all_at = history.fractions_by_key(), self._now + self._step
                state.requeue_all()
            self._settle()
            tick = min(retry_all_at, state.next_deadline()) if state.unbound else inf
            until = min(self._agenda[0][0] if self._agenda else inf, tick, self._duration)
            until = min(until, calendar.next_change(world.bound))
            calendar.advance(until, world.bound)
            shares = Shares(state)
            self._meter.spend(
                self._now,
                until,
                world.bound,
                {q.name: shares.total(q) for q in map(world.queues.get, self._queues) if q},
            )
            history = history.following(until, world.bound, gpus, world.settings.half_life)
            self._now = until
            on_progress(until / self._duration)
            if until == self._duration:
                break
        unfinished = [*self._jobs.values(), *self._denied]
        for job in unfinished:
            self._end_wait(job)
        by_queue = Counter(job.template.queue for job in unfinished)
        status = cluster_status(state, calendar.budgets_used(), {})
        return self._meter.result(world.settings.k_value, status, by_queue)

    def _settle(self) -> None:
        """Does everything that happens at this instant."""
        while True:
            while self._agenda and self._agenda[0][0] <= self._now:
                heapq.heappop(self._agenda)[-1]()
            self._retry_denied()
            turn = self._world.turn(self._now)
            for pod in turn.started:
                self._started(pod)
            for how, pods in (("evicted", turn.evicted), ("preempted", turn.preempted)):
                for pod in pods:
                    self._interrupted(pod, how)
            if not turn.changed:
                return

    def _at(self, time: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._agenda, (time, next(self._serial), action))

    def _arrive(self, index: int) -> None:
        stream = self._streams[index]
        for _ in range(stream.backlog or stream.count):
            self._new_job(index)
        if stream.every:
            self._at(self._now + seconds(stream.every), partial(self._arrive, index))

    def _new_job(self, index: int) -> None:
        stream, dice = self._streams[index], self._dice[index]
        if stream.until and self._now >= seconds(stream.until):
            return
        if len(self._jobs) + len(self._denied) >= MOST_AT_ONCE:
            raise InputError(
                f"after {span(self._now)}, {MOST_AT_ONCE:,} jobs are unfinished: they arrive "
                "faster than the nodes can run them. Use `backlog` for endless demand."
            )
        template = dice.choice(self._templates[index])
        work = min(seconds(dice.choice(choices(stream.runtime))), template.deadline)
        self._submit(_Job(index, template.pod, work, self._now))

    def _submit(self, job: _Job) -> None:
        if self._has_quota(job):
            self._create_pod(job)
        else:
            self._meter.counts[job.template.queue]["denied"] += 1
            self._denied.append(job)

    def _retry_denied(self) -> None:
        denied, self._denied = self._denied, []
        full: set[int] = set()
        for job in denied:
            if id(job.template) not in full and self._has_quota(job):
                self._create_pod(job)
            else:
                full.add(id(job.template))
                self._denied.append(job)

    def _has_quota(self, job: _Job) -> bool:
        world, pod = self._world, job.template
        if pod.preemptible or not world.settings.enforcing:
            return True
        queue = world.queues.get(pod.queue)
        return queue is not None and not world.non_preemptible.shortfall(queue, pod.request)

    def _create_pod(self, job: _Job) -> None:
        uid = str(next(self._serial))
        self._jobs[uid] = job
        self._world.set_pod(uid, msgspec.structs.replace(job.template, uid=uid, created=self._now))

    def _started(self, pod: PodRecord) -> None:
        job = self._jobs[pod.uid]
        self._end_wait(job)
        self._at(self._now + job.left, partial(self._finish, pod.uid))
        if job.fresh and self._streams[job.stream].backlog:
            self._new_job(job.stream)
        job.fresh = False

    def _end_wait(self, job: _Job) -> None:
        if job.waiting_since is not None:
            self._meter.waits[job.template.queue].append(self._now - job.waiting_since)
            job.waiting_since = None

    def _finish(self, uid: str) -> None:
        if job := self._jobs.pop(uid, None):  # Otherwise this pod was interrupted.
            self._meter.counts[job.template.queue]["finished"] += 1
            self._world.set_pod(uid, None)

    def _interrupted(self, pod: PodRecord, how: str) -> None:
        """Its controller makes a new pod at once, which goes to the back of the line."""
        job = self._jobs.pop(pod.uid)
        self._meter.counts[pod.queue][how] += 1
        if (dying := self._world.pods.get(pod.uid)) and dying.deletion_deadline is not None:
            self._at(dying.deletion_deadline, partial(self._world.set_pod, pod.uid, None))
            job.waiting_since, ran = self._now, self._now - dying.started
            if self._streams[job.stream].checkpoints:
                job.left -= ran
            else:
                self._meter.lost[pod.queue] += ran * pod.request.gpu
        self._submit(job)


def _nodes(scenario: Scenario) -> Iterator[NodeRecord]:
    names = (f"node-{number}" for number in count(1))
    for group in scenario.nodes:
        sizes = {group.resource: group.gpus, "cpu": group.cpu, "memory": group.memory, "pods": 110}
        allocatable = {name: thousandths(size) for name, size in sizes.items()}
        blocking_taints = tuple(each for each in group.taints if each.effect != "PreferNoSchedule")
        for _ in range(group.count):
            yield NodeRecord(next(names), allocatable, group.labels, blocking_taints)

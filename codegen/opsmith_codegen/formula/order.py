"""Groups stores into passes, puts the stages in order, and finds which results need each buffer."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from opsmith_codegen.formula.graph import Graph, Node, is_leaf, operands, walk
from opsmith_codegen.formula.plan import Buffer, Call, Fused, Place, Plan, Stage, Store
from opsmith_codegen.formula.views import is_row_op
from opsmith_codegen.model import MAX_SLOTS


@dataclass(eq=False)
class Job:
    task: Store | Call
    reads: list[Place]
    after: list[Job]

    @property
    def writes(self) -> list[Place]:
        if isinstance(self.task, Call):
            return self.task.targets
        return [self.task.target] if self.task.target else []


@dataclass
class Work:
    """Jobs, each added after all that it depends on."""

    jobs: list[Job] = field(default_factory=list)
    checks: list[Job] = field(default_factory=list)
    """The guards and what they need, which go first."""
    last: list[Job] = field(default_factory=list)
    inputs: dict[str, Buffer] = field(default_factory=dict)
    places: dict[Node, Place] = field(default_factory=dict)

    def add(self, task: Store | Call, reads: list[Place], after: Sequence[Job] = ()) -> Job:
        buffers = {place.buffer for place in reads}
        writers = [job for job in self.jobs if any(p.buffer in buffers for p in job.writes)]
        self.jobs.append(Job(task, reads, [*writers, *after]))
        return self.jobs[-1]


def _spread_wants(work: Work, results: Sequence[str]) -> None:
    for job in reversed(work.jobs):
        if isinstance(job.task, Store):
            wanted = job.task.target.buffer.wanted_by if job.task.target else set(results)
            for place in job.reads:
                place.buffer.wanted_by |= wanted
            continue
        op = job.task.node.data.op
        slots = list(zip(op.spec.outputs, job.task.outputs, strict=True))
        anyone = {name for place in job.writes for name in place.buffer.wanted_by}
        for output, places in slots:
            for place in places if not output.on_request else ():
                place.buffer.wanted_by |= anyone if place.buffer.name is None else set()
            wanted = {name for place in places for name in place.buffer.wanted_by}
            for tensor, arguments in zip(op.spec.inputs, job.task.inputs, strict=True):
                for place in (
                    arguments if output.name not in op.unread_by.get(tensor.name, ()) else ()
                ):
                    place.buffer.wanted_by |= wanted


def _computed(job: Job) -> set[Node]:
    nodes = walk(job.task.roots, operands) if isinstance(job.task, Store) else []
    return {node for node in nodes if not is_leaf(node) and not node.shape.is_scalar}


def _by_depth(jobs: list[Job], mutable: Collection[str]) -> list[list[Job]]:
    """Each job goes as late as it can, unless an earlier pass computes some of the same values."""
    depth = dict.fromkeys(jobs, 0)
    for job in reversed(jobs):
        for earlier in job.after:
            if earlier in depth:
                depth[earlier] = max(depth[earlier], depth[job] + 1)
    computed = {job: _computed(job) for job in jobs}
    for job in (job for job in jobs if not _names(job.writes).intersection(mutable)):
        ready = min(
            (depth[earlier] for earlier in job.after if earlier in depth), default=len(jobs)
        )
        peers = (depth[other] for other in jobs if computed[other] & computed[job])
        depth[job] = max([depth[job], *(level for level in peers if level < ready)])
    levels = sorted(set(depth.values()), reverse=True)
    return [[job for job in jobs if depth[job] == level] for level in levels]


def _fuse(graph: Graph, jobs: list[Job], reads: dict[Stage, list[Place]]) -> list[Stage]:
    def needs_rows(job: Job) -> bool:
        return isinstance(job.task, Store) and any(map(is_row_op, walk(job.task.roots, operands)))

    def can_join(stage: Fused, store: Store) -> bool:
        nodes = walk(stage.roots + store.roots, operands)
        if sum(is_leaf(n) or is_row_op(n) for n in nodes) + len(stage.stores) >= MAX_SLOTS // 2:
            return False
        if stage.by_rows:
            return not store.shape.is_scalar and graph.shapes.same(stage.shape, store.shape.outer)
        return graph.shapes.same(stage.shape, store.shape)

    stages: list[Stage] = []
    for job in sorted(jobs, key=lambda job: not needs_rows(job)):
        stage: Stage | None = job.task if isinstance(job.task, Call) else None
        if isinstance(store := job.task, Store):
            by_rows = needs_rows(job)
            fused = next((s for s in stages if isinstance(s, Fused) and can_join(s, store)), None)
            stage = fused or Fused(store.shape.outer if by_rows else store.shape, by_rows, [])
            stage.stores.append(store)
        assert stage
        if stage not in stages:
            stages.append(stage)
        reads.setdefault(stage, []).extend(job.reads)
    return stages


def _names(places: Sequence[Place]) -> set[str | None]:
    return {place.buffer.name for place in places}


def _readers_first(
    stages: list[Stage], reads: dict[Stage, list[Place]], mutable: Collection[str]
) -> list[Stage]:
    ordered: list[Stage] = []
    while stages:

        def is_free(stage: Stage) -> bool:
            written = _names(stage.targets).intersection(mutable)
            return not any(written & _names(reads[other]) for other in stages if other is not stage)

        ordered.append(next(filter(is_free, stages), stages[0]))
        stages.remove(ordered[-1])
    return ordered


def arrange(graph: Graph, work: Work, results: Sequence[str], mutable: Collection[str]) -> Plan:
    _spread_wants(work, results)
    live = [
        job for job in work.jobs if not job.writes or any(p.buffer.wanted_by for p in job.writes)
    ]
    middle = [job for job in live if job not in work.checks and job not in work.last]
    reads: dict[Stage, list[Place]] = {}

    def staged(levels: list[list[Job]]) -> list[Stage]:
        groups = (_readers_first(_fuse(graph, jobs, reads), reads, mutable) for jobs in levels)
        return [stage for group in groups for stage in group]

    checking = staged(_by_depth([job for job in live if job in work.checks], mutable))
    stages = (*checking, *staged([*_by_depth(middle, mutable), work.last]))
    return Plan(graph, stages, work.places, reads, work.inputs, len(checking))


def updates_safely(plan: Plan, name: str) -> bool:
    """Whether no element of a mutable input is read after it has been written."""
    is_written = False
    for stage in plan.stages:
        reads = [place for place in plan.reads[stage] if place.buffer.name == name]
        writes = [place for place in stage.targets if place.buffer.name == name]
        moves_elements = any(place.views for place in reads + writes)
        if reads and (is_written or (writes and moves_elements)):
            return False
        is_written = is_written or bool(writes)
    return True

"""The calls that wait for the writer, and how those of one transaction are carried out."""

from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from itertools import islice
from typing import Any, Generic, TypeVar

import anyio
from attrs import Factory, define, frozen

from ..kernel.ports import Reads
from .transactions.work import UnitOfWork

Item = TypeVar("Item")

MOST_JOINED = 500  # items in one step, unless one call brings more


@frozen
class Joint(Generic[Item]):
    """Work on items, with a result for each. Calls that wait side by side are done as one, and so share their reads."""

    do: Callable[[UnitOfWork, list[Item]], list[Any]]
    items: list[Item]
    kind: Hashable  # only those of one kind are joined
    subjects: Set[Hashable]  # and none that have one of these in common, since each is to see its own change

    def __call__(self, work: UnitOfWork) -> list[Any]:
        return self.do(work, self.items)


@define(eq=False)
class Job:
    do: Callable[[UnitOfWork], Any]
    reads: Callable[[UnitOfWork | None], Reads] | None = None  # a tick's, given what is likely to be at hand
    done: anyio.Event = Factory(anyio.Event)
    result: Any = None
    error: Exception | None = None


@define(eq=False)
class Batch:
    """The jobs of one transaction, which does as many as it has time for."""

    jobs: list[Job]
    faults: dict[tuple[int, object], str] = Factory(dict)
    finished: int = 0  # jobs that have returned, in the last try
    work: UnitOfWork | None = None  # of the last try, once all that was left of it was the commit

    def steps(self) -> Iterator[Sequence[Job]]:
        """The caller adds to `finished` after each."""
        while self.finished < len(self.jobs):
            yield self._next_step()

    def narrow(self) -> bool:
        """After a step has raised. One job's bad input must not undo any other. False if the first job is to blame."""
        if 0 < self.finished < len(self.jobs):
            self.jobs = self.jobs[: self.finished]
            return True
        self.finished = 0
        half = len(self._next_step()) // 2
        self.jobs = self.jobs[: max(half, 1)]
        return half > 0

    def _next_step(self) -> Sequence[Job]:
        first, *others = self.jobs[self.finished : self.finished + MOST_JOINED]
        step = [first]
        if isinstance(joint := first.do, Joint):
            subjects, size = set(joint.subjects), len(joint.items)
            for job in others:
                if not isinstance(other := job.do, Joint) or other.kind != joint.kind:
                    break
                if (size := size + len(other.items)) > MOST_JOINED or not subjects.isdisjoint(other.subjects):
                    break
                subjects |= other.subjects
                step.append(job)
        return step


def carry_out(step: Sequence[Job], work: UnitOfWork) -> None:
    joints = [job.do for job in step if isinstance(job.do, Joint)]
    if len(joints) < 2:
        step[0].result = step[0].do(work)
        return
    results = iter(joints[0].do(work, [item for joint in joints for item in joint.items]))
    for job, joint in zip(step, joints, strict=True):
        job.result = list(islice(results, len(joint.items)))

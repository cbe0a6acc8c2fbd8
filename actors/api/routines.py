"""`scheduler.routines`: named schedules that are applied by difference."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial

from ...kernel.checks import text
from ...kernel.errors import InvalidInput, shown
from ...kernel.model.budget import WINDOWS, Budget
from ...kernel.model.schedule import Schedule
from ...kernel.model.workplace import MAX_PATH
from ...kernel.rules.ceilings import AppliedCeiling
from ...kernel.rules.routines import AppliedRoutine
from ..transactions import declared_ceilings, routines
from ..writer import Writer
from .references import author, reference

CHUNK = 500


class Routines:
    def __init__(self, writer: Writer, checked: Callable[..., Schedule]) -> None:
        self._writer = writer
        self._checked = checked

    async def apply(
        self,
        schedules: Iterable[Schedule],
        *,
        source: str | None = None,
        force: bool = False,
        is_gone: Callable[[str], bool] = lambda source: False,
        check: Callable[[Sequence[Schedule]], Awaitable[object]] | None = None,
        parent: str | None = None,
    ) -> list[AppliedRoutine]:
        """Declares the schedules that have changed since they were last applied, or with `force` all of them.

        `source` names where they are from, such as a file's path. A routine that it had and no longer has is paused,
        and resumed if it comes back. `is_gone` says whether another source has ceased to exist, in which case this may
        be that one, moved. `check` is given the changed schedules first, and may raise. `parent` is as for `add`.

        All are checked first. They are then saved 500 to a transaction, so firing goes on meanwhile.
        """
        who = author(self._writer, parent is not None, parent)
        given = [self._checked(each, by_agent=who.by_agent) for each in schedules]
        for (name, _), count in Counter((each.name, each.owner) for each in given).items():
            if name is None:
                raise InvalidInput("name", "a routine needs one, to be applied again. Name each schedule.")
            if count > 1:
                raise InvalidInput("name", f"two routines have {shown(name)}. Rename one.")
        origin = "" if source is None else text("source", source, MAX_PATH)
        request, steps, changed = await self._writer.read(
            lambda work: routines.plan(work, given, origin, who, force=force, is_gone=is_gone)
        )
        if check is not None:
            await check(changed)
        chunks = [steps[start : start + CHUNK] for start in range(0, len(steps), CHUNK)]
        if changed and who.is_host:  # a failure in the first needs no rehearsal, since it undoes itself
            for chunk in chunks[1:]:
                await self._writer.read(partial(routines.rehearse, request=request, steps=chunk))
        applied: list[AppliedRoutine] = []
        for chunk in chunks:
            applied += await self._writer.write(partial(routines.apply, request=request, steps=chunk))
        return applied

    async def apply_budgets(
        self, budgets: Mapping[str, Mapping[str, Budget]], *, force: bool = False
    ) -> list[AppliedCeiling]:
        """Sets the ceilings that have changed since they were last applied, or with `force` all of them.

        They are by scope and then window, such as `{"owner:*": {"monthly": Budget(usd=5)}}`. What is not named stays.
        """
        for scope, windows in budgets.items():
            for window, budget in windows.items():
                if window not in WINDOWS or not isinstance(budget, Budget):
                    problem = f"{shown(scope)} has {shown(window)} = {shown(budget)}."
                    raise InvalidInput("budgets", f"{problem} Give a Budget for {', '.join(WINDOWS)}.")
        scopes = {reference(self._writer, scope): windows for scope, windows in budgets.items()}
        return await self._writer.write(partial(declared_ceilings.apply, scopes=scopes, force=force))

"""The rows that time wakeful's interfaces on a large store of mixed series."""

from dataclasses import replace

from .entrants import OURS, OURS_JSON, OURS_POSTGRES, Entrant
from .scale import Scaled
from .targets import Row, Target
from .trials import Trial

MIXED = (
    "The series have mixed triggers, some long prompts, and many sessions and owners. A tenth have run once, in two "
    "lanes, and have left a report or failed."
)


class WidthRows(Scaled):
    def _mixed(self, count: int):
        return "stocking.mixed", {"count": self._n(count)}

    def tool(self) -> Row:
        work = "width.every_operation", {"count": self._n(100_000), "through": ["tool"]}
        figures = [f"tool: {name}" for name in ("create", "list 50", "edit", "pause", "resume", "cancel")]
        return Row(
            f"A tool call, with {self._n(100_000):,} series stored",
            "Mixed series, while the scheduler fires.",
            figures,
            [Trial(OURS, work, self._mixed(100_000))],
            [Target(OURS.label, figure, "<", 10) for figure in figures],
        )

    def dashboard(self) -> Row:
        pace = {"rate": 100, "seconds": self._seconds(5), "stride": 4}
        shut = Trial(OURS.but("wakeful, no dashboard"), ("firing.paced", pace), self._mixed(1_000_000))
        watched = replace(shut, entrant=OURS.but("wakeful, dashboard open"), work=("dashboard.watched", pace))
        bounds = ("list_page", 100), ("overview", 100), ("late_p99", 20)
        return Row(
            f"The dashboard, with {self._n(1_000_000):,} series stored and 100 firing a second",
            "Another process asks for all that the list page and the overview need, twice a second.",
            ["late_p99", "late_p50", "list_page", "overview"],
            [shut, watched],
            [Target(watched.entrant.label, figure, "<", bound) for figure, bound in bounds],
        )

    def transfer(self) -> Row:
        trials = [
            Trial(
                entrant.but(f"{entrant.label}, {self._n(count):,} series"),
                ("commands.transfer", {"count": self._n(count)}),
                self._mixed(count),
            )
            for entrant, count in ((OURS, 1_000_000), (OURS_POSTGRES, 100_000))
        ]
        return Row(
            "Export and import",
            f"`wakeful export` to a file, and `wakeful import` into a new store of the same kind, once. {MIXED}",
            ["export", "import", "export_memory", "import_memory", "file"],
            trials,
            once=True,
        )

    def _width(self, entrant: Entrant, largest: int) -> Row:
        through = ["library", "cli", "http", "tool"]
        trials = [
            Trial(
                entrant.but(f"{self._n(count):,} series"),
                ("width.every_operation", {"count": self._n(count), "through": through}),
                self._mixed(count),
            )
            for count in (10, largest)
        ]
        return Row(
            f"Every operation: {entrant.label}",
            "Median milliseconds of 11 calls, or of 3 for a command, which includes starting Python. One that has "
            f"taken a second in all is called no more. Ten agents a second each wait half a second meanwhile. {MIXED}",
            [],
            trials,
            once=True,
        )

    def width_sqlite(self) -> Row:
        return self._width(OURS, 1_000_000)

    def width_json(self) -> Row:
        return self._width(OURS_JSON, 100_000)

    def width_postgres(self) -> Row:
        return self._width(OURS_POSTGRES, 1_000_000)

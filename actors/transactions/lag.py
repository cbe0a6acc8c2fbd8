"""The figures that rows lag behind, as one transaction has them. See `kernel.state.lag`.

Only a tick that nobody has disturbed lets rows lag. Every other write starts with `catch_up`, and a read brings each
row up to date as it takes it.
"""

from ...kernel.ports import Changes, Transaction
from ...kernel.state import notes
from ...kernel.state.accounts import Account, stored_ledger
from ...kernel.state.lag import Figures, R, account_row_with, figures_of, series_row_with
from ...kernel.state.rows import AccountRow, ProgressRow
from ...kernel.state.series import SeriesState

LEAST_STEPS = 10  # in a tick; fewer are as quickly written to their rows
MOST_SERIES = 256  # since each commit writes the whole note


def expect_lag(tx: Transaction) -> None:
    tx.notes([notes.LAG.prefix])


class Lag:
    def __init__(self, tx: Transaction, earlier: "Lag | None" = None) -> None:
        """`earlier` is that of the transaction before, if nobody has written since."""
        self.allowed = False  # steps may leave their rows behind
        self._tx = tx
        self._figures: Figures | None = earlier._figures if earlier else None
        self._changed = False

    def figures(self) -> Figures:
        if self._figures is None:
            found = (notes.LAG.read(row) for row in self._tx.notes([notes.LAG.prefix]))
            self._figures = next((note.value for note in found if note), Figures({}, {}))
        return self._figures

    def series_row(self, row: R) -> R:
        """Up to date."""
        figures = self.figures().series.get(str(row.n)) if row.node else None
        return row if figures is None else series_row_with(row, figures)

    def account_row(self, row: AccountRow) -> AccountRow:
        """Up to date."""
        ledger = self.figures().accounts.get(row.scope)
        return row if ledger is None else account_row_with(row, ledger)

    def has_room_for(self, series: SeriesState) -> bool:
        return self.allowed and (
            len(lagging := self.figures().series) < MOST_SERIES or str(series.n) in lagging
        )

    def take(self, series: SeriesState) -> None:
        """Notes the figures of a series that has had a step. Its accounts' are to follow."""
        self.figures().series[str(series.n)], self._changed = figures_of(series), True

    def take_account(self, account: Account) -> None:
        self.figures().accounts[account.scope], self._changed = stored_ledger(account.ledger), True

    def end_for_series(self, series: SeriesState) -> None:
        """For one whose row is being written."""
        if self._figures and (lagging := self._figures.series) and lagging.pop(str(series.n), None):
            self._changed = True

    def end_for_account(self, scope: str) -> bool:
        """Says whether it lagged. If so, its row must be written or dropped."""
        lagged = self.figures().accounts.pop(scope, None) is not None
        self._changed |= lagged
        return lagged

    def catch_up(self) -> None:
        """Writes the figures to their rows."""
        tx, figures = self._tx, self.figures()
        if figures.series or figures.accounts:

            def read(tx: Transaction) -> Changes:
                series = map(self.series_row, tx.series(list(map(int, figures.series))))
                return Changes(
                    progress=[
                        ProgressRow(row.n, row.node, row.turn, row.ledger, row.state) for row in series
                    ],
                    accounts=list(map(self.account_row, tx.accounts(list(figures.accounts)))),
                    drop_notes=[notes.LAG.prefix],
                )

            tx.expect(read)
            tx.apply(read(tx))
            self._figures = Figures({}, {})

    def flush(self, changes: Changes) -> None:
        if self._changed and (figures := self._figures) is not None:
            self._changed = False
            if figures.series or figures.accounts:
                changes.notes.append(notes.LAG.row("", self._tx.now, figures))
            else:
                changes.drop_notes.append(notes.LAG.prefix)

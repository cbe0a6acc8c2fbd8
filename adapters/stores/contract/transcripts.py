"""The part of the contract that is about the transcripts that a store keeps."""

from ....kernel.ports import Changes
from ....kernel.state.rows import RunKey, TurnRow
from .samples import AWKWARD, NOW, NewStore, add, keys, writing


class TranscriptsContract:
    def test_a_transcript_pages_newest_first(self, new_store: NewStore) -> None:
        sessions = {9: "chat", 10: "chat", 11: "chat\t", 12: "Chat", NOW: "chat", NOW + 1: AWKWARD}
        rows = {at: TurnRow(at, session, 0, 0, 5, AWKWARD) for at, session in sessions.items()}
        with writing(new_store) as tx:
            assert (tx.last_turn(), list(tx.transcript("chat", None, 9))) == (0, [])
            tx.apply(Changes(transcripts=list(rows.values())))
            assert list(tx.transcript("chat", None, 2)) == [rows[NOW], rows[10]]
            assert keys(tx.transcript("chat", NOW, 9)) == [10, 9]
            assert [keys(tx.transcript(each, None, 9)) for each in (AWKWARD, "cha", "")] == [
                [NOW + 1],
                [],
                [],
            ]
            assert tx.last_turn() == NOW + 1

    def test_a_transcript_is_dropped_by_its_exact_name(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            [n] = add(tx, {})
            sessions = {1: "chat\t", 2: "Chat", 3: "chat", 4: "chat"}
            tx.apply(
                Changes(
                    transcripts=[TurnRow(at, name, at % 2 * n, 1, 5, "t") for at, name in sessions.items()]
                )
            )
            tx.apply(Changes(drop_transcripts=["chat", "none"]))
            assert (keys(tx.scan("transcripts", None, 9)), tx.last_turn()) == ([1, 2], 2)

    def test_turns_go_with_their_runs_unless_they_are_kept_for_good(self, new_store: NewStore) -> None:
        with writing(new_store) as tx:
            a, b, c = add(tx, {}, {}, {})
            runs = [(0, 0), (a, 1), (a, 2), (a, 3), (b, 1), (b, 2), (c, 1), (c, 2)]
            rows = [TurnRow(position, "s", *run, 5, "t") for position, run in enumerate(runs, 1)]
            tx.apply(Changes(transcripts=list(rows)))
            tx.apply(
                Changes(
                    transcripts=[rows[7]._replace(n=0, ordinal=0)],
                    trim_logs=[RunKey(a, 2)],
                    drop_runs=[RunKey(b, 2)],
                    drop_series=[c],
                )
            )
            assert keys(tx.transcript("s", None, 9)) == [8, 5, 4, 1]

"""A series' lease: its last run's claim on it. While it is held, the series starts nothing else.

    state       the run is                                   the series also holds
    FREE        over
    RUNNING     in progress, on `node`                       a slot, its session's turn, its reservation
    RESISTING   closed on the record, but its task is alive  its session's turn
    DETACHED    over, but its work goes on in a session

RESISTING and DETACHED end by themselves at the run's `stale_at`.
"""

FREE, RUNNING, RESISTING, DETACHED = "", "running", "resisting", "detached"

# Every change that can happen: from each state, the states that it may go to.
CHANGES = {
    FREE: {RUNNING, DETACHED},  # a claim; a queue file's item that comes with a live child
    RUNNING: {FREE, RESISTING, DETACHED},
    RESISTING: {FREE},
    DETACHED: {FREE},
}
ON_A_NODE = {RUNNING, RESISTING}

"""Values, rules and ports. Nothing here does I/O or reads a clock: time is an argument.

model   what callers give and get: schedules, options, budgets, wakes and snapshots
time    units, triggers, and the timetable that each trigger follows
state   what is stored, as typed objects; the only code that knows a position or a stored key
rules   the decisions, each a function of that state
ports   what a store and a session store must do
"""

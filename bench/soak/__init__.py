"""Runs a scheduler under faults for a long time, then checks what it did.

mix           the series, from a seed
agent         what they wake, and its own account of every call
editor        changes made meanwhile; archive copies history before retention drops it
migration     the store that a real-time soak starts from, which the last release writes (released, contents)
real_time     child processes (node), kills, rolling restarts, freezes and a full disk (disk)
virtual_time  a year in minutes, with restarts and crashes
evidence      all of the above as plain values
checker       judges the evidence, with occurrences, cron_times, causes, leases and growth; none imports wakeful
report        the summary and the plots
"""

"""Runs a scheduler under faults for a long time, then checks what it did.

mix           the series, from a seed
agent         what they wake, and its own account of every call
editor        changes made meanwhile; archive copies history before retention drops it
real_time     child processes (node), kills, freezes and a full disk (disk)
virtual_time  a year in minutes, with restarts and crashes
evidence      all of the above as plain values
checker       judges the evidence, with occurrences and cron_times; none of them imports wakeful
report        the summary and the plots
"""

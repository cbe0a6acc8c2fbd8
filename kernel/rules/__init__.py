"""The decisions. A rule reads no store: it is given working copies, may change them, and returns a named result.

admission    whether a due occurrence starts, is posted, is skipped or waits
overlap      what happens while the series' last run is still alive
waiting      who goes next, and when a queue is looked at
settlement   what the end of an attempt leads to
ledger       what fits under the ceilings
spending     what a step and an attempt are charged
transcribing what a wake leaves in its session's transcript
history      putting occurrences on record
timing       which occurrence is due, and which comes next
status       the changes of status that are allowed
lifecycle    what commands do to a series
trust        what an agent may ask for
floor        the least time between two runs that an agent asks for
promises     which runs can be promised, and what stops the others
health       how a series is doing
troubles     what is wrong with the store
retention    what has expired
"""

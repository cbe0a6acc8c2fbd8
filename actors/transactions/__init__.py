"""What happens inside a transaction: load, call a rule, save.

Every function here takes a `UnitOfWork`, is synchronous, and runs off the event loop. It may be run again after a
rollback, so it changes nothing but that unit of work.

work, caches           the working copies, and the rows that they turn into
tick                   the timer's one transaction, made of `settle`, `queues` and `claim`
declare, commands      adding and changing series
lookup, queries        reading them
budgets, inbox, turns  the rest of what a host can do
lanes                  their obstacles, alerts and holds
owned, sessions        what an owner's handle does, and whose each session is
event_log, events      keeping events, and reading them
keyed                  requests that have an idempotency key
purge*                 erasing an owner
damage, faults         series and accounts that cannot be read, and rules that raise
messages               what passes between transactions and the actors
recovery, boot, clock_jumps, retention      one chore each
"""

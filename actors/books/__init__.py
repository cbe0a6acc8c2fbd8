"""What happens inside a transaction: the kernel's rules, applied to what the store holds.

Every function here takes `Books`, is synchronous, and runs off the event loop. It may be run again
after a rollback, so it changes nothing but the books.
"""

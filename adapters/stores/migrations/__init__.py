"""Reading what earlier releases stored.

format1   the rows of format 1, as those of the present format
tables    the same for a whole SQL database, in place
scratch   the same in SQLite: a store's file, or a copy of a store that is only read or that is no database
"""

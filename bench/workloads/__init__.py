"""What a worker does: each is an async function of a contender, and gives a dict of figures.

`seeding`, `firing`, `creating` and `crashing` are the same code for every contender. The rest are wakeful's own.
"""

"""The evidence: `python -m bench` compares wakeful with its peers, and `python -m bench.soak` wears it out."""

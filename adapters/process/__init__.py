"""Child processes: starting, fencing, talking to and ending them."""

"""Values, rules and ports. Nothing here does I/O or reads a clock: time is an argument."""

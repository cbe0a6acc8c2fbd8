"""Everything that touches the outside. Each module imports its own dependencies, and none loads unasked."""

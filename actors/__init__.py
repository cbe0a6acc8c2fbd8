"""The running system, on anyio. `root` has the map of its tasks."""

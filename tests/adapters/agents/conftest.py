from tests.adapters.agents.clients import pair, provider  # noqa: F401

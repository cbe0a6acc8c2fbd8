from tests.adapters.agents.clients import pair, provider  # noqa: F401
from tests.adapters.agents.makers import make, script  # noqa: F401
from tests.adapters.agents.provider_runs import work, worked  # noqa: F401

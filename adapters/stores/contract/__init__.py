"""What every store must do, as tests for pytest.

    class TestMyStore(StoreContract):
        @pytest.fixture
        def new_store(self, tmp_path):
            return lambda: MyStore(tmp_path / "store")

Each call of `new_store` gives another unopened handle on one store, which is empty when a test starts.
A store that has only one handle and forgets everything on closing subclasses `TransactionContract`.
"""

from .handles import HandlesContract
from .listings import ListingsContract
from .queues import QueuesContract
from .records import RecordsContract
from .series import SeriesContract
from .transactions import BasicsContract


class TransactionContract(BasicsContract, SeriesContract, QueuesContract, RecordsContract, ListingsContract):
    """What one handle must do."""


class StoreContract(TransactionContract, HandlesContract):
    """And what holds between handles, and across closing and opening."""

import pytest

from wakeful.adapters.stores import store_at
from wakeful.adapters.stores.contract import StoreContract, TransactionContract


class TestFileStores(StoreContract):
    @pytest.fixture
    def new_store(self, store):
        return lambda: store_at(store)


class TestMemory(TransactionContract):
    @pytest.fixture
    def new_store(self):
        return lambda: store_at(":memory:")

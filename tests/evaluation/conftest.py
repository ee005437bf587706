import pytest

from chartlens.vault.cipher import Key
from chartlens_workers.evaluation.cache import Cache
from chartlens_workers.evaluation.session import Session


@pytest.fixture
def session(reader, tmp_path):
    return Session(reader, Cache(tmp_path / "cache", Key(b"k" * 32)), lambda steps, _: steps)

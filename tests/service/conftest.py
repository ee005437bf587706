import pytest

from tests.hospital import hospital


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres):
    with hospital(tmp_path_factory.mktemp("site"), postgres, tick_seconds=0.2) as running:
        yield running

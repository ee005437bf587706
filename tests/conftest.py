import pytest
from hypothesis import settings

from chartlens.logs import configure_logging
from chartlens.settings import Settings
from chartlens.store.opening import embedded_store, service_store
from tests.hospital import Commands
from tests.servers import postgres_server

configure_logging()
settings.register_profile(
    "seeded", derandomize=True, max_examples=400, deadline=None, database=None
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(params=["postgresql", "sqlite"])
def store(request, tmp_path):
    if request.param == "sqlite":
        opened = embedded_store(tmp_path, create=True)
    else:
        url = request.getfixturevalue("postgres").new_database()
        opened = service_store(Settings(home=tmp_path, database_url=url), create=True)
    yield opened
    opened.engine.dispose()


@pytest.fixture
def commands(tmp_path):
    return Commands(tmp_path)


@pytest.fixture(scope="session")
def small_folder():
    from chartlens_workers.models import locate
    from tests.models import SMALL

    return locate(SMALL)


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory, small_folder):
    from tests.models import save_tiny_model

    return save_tiny_model(tmp_path_factory.mktemp("tiny"), small_folder)


@pytest.fixture(scope="session")
def reader(tiny_folder):
    from chartlens_workers.reader import Reader

    return Reader(str(tiny_folder), "float32")


@pytest.fixture(scope="session")
def wired_folder(tmp_path_factory, small_folder):
    from transformers import AutoTokenizer

    from tests.wired import save_wired_model

    folder = tmp_path_factory.mktemp("wired")
    save_wired_model(folder, AutoTokenizer.from_pretrained(small_folder))
    return folder


@pytest.fixture(scope="session")
def wired_reader(wired_folder):
    from chartlens_workers.reader import Reader

    return Reader(str(wired_folder), "float32")


@pytest.fixture
def clinic(store, wired_reader, tmp_path):
    from tests.clinic import Clinic

    return Clinic(store, wired_reader, tmp_path / "site")

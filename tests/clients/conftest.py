import pytest
import zoo

from support.daemon import BUILTIN_FILE, Daemon


@pytest.fixture(scope="session")
def zoo_daemon(tmp_path_factory):
    """Serves zoo.py's models to the clients of the Open Inference Protocol."""
    folder = tmp_path_factory.mktemp("zoo")
    zoo.save_all(folder)
    with Daemon(folder, BUILTIN_FILE, "--threads", 1, "--max-batch", 4) as daemon:
        yield daemon

import pytest

from tests.support.docs import ROOT
from tests.support.released import RELEASES, Version, VersionedSite, unpack
from tests.support.servers import RedisServer
from tests.support.site import RecordingSandbox


@pytest.fixture(scope="session", params=RELEASES)
def release_number(request):
    return request.param


@pytest.fixture(scope="session")
def release(release_number, tmp_path_factory):
    with unpack(RELEASES[release_number], tmp_path_factory.mktemp("release")) as version:
        yield version


@pytest.fixture(scope="session")
def today():
    with Version(ROOT) as version:
        yield version


@pytest.fixture(scope="module")
def site(release, today, keys, tmp_path_factory):
    """One installation for a whole module. It starts on the release."""
    folder = tmp_path_factory.mktemp("site")
    with (
        RecordingSandbox(keys) as sandbox,
        RedisServer() as redis_server,
        VersionedSite(folder, sandbox, redis_server, release) as installed,
    ):
        yield installed

import pytest

from tests.support.team import serve_team


@pytest.fixture
def team(site, databases):
    return serve_team(site, databases("sqlite"))

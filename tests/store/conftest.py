import pytest

from tests.support.servers import RedisServer


@pytest.fixture(params=[None, "valkey-server"], ids=["redis", "valkey"])
def store_server(request):
    with RedisServer(program=request.param) as server:
        yield server

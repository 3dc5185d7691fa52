import subprocess

import pytest

from bench import chaos, rig
from tests.support.servers import MissingServerError


@pytest.fixture
def _referee():
    try:
        rig.build_referee()
    except subprocess.CalledProcessError:
        raise MissingServerError("the referee needs libnghttp2-dev and libssl-dev") from None


@pytest.mark.usefixtures("_referee")
@pytest.mark.parametrize("on_doubt", chaos.MODES)
def test_a_small_storm_loses_nobody(on_doubt):
    report = chaos.storm(devices=40_000, seed=1, seconds=20, on_doubt=on_doubt)
    assert chaos.is_kept(report), report
    assert len(report["faults"]) >= 5

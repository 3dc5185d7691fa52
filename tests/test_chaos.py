import subprocess

import pytest

from bench import chaos, rig
from tests.support.daemons import run_command
from tests.support.servers import MissingServerError


@pytest.fixture
def _referee():
    try:
        rig.build_referee()
    except subprocess.CalledProcessError:
        raise MissingServerError("the referee needs libnghttp2-dev and libssl-dev") from None


def forked_command(storm, *arguments):
    """Spares each of the storm's commands a second of imports."""
    return run_command(*arguments, "--config", storm.config)


@pytest.mark.usefixtures("_referee")
@pytest.mark.parametrize("on_doubt", chaos.MODES)
def test_a_small_storm_loses_nobody(on_doubt, monkeypatch):
    monkeypatch.setattr(chaos.Storm, "command", forked_command)
    report = chaos.storm(devices=40_000, seed=1, seconds=20, on_doubt=on_doubt)
    assert chaos.is_kept(report), report
    assert len(report["faults"]) >= 5

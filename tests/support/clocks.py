"""Processes whose wall clock a test sets, through libfaketime."""

import os
import time
from datetime import datetime
from pathlib import Path

from tests.support.servers import MissingServerError, RedisServer
from tests.support.waiting import eventually


def with_clock_from(file):
    """The environment of a process whose clock is off by what the file says, such as `+20m`."""
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if library is None:
        raise MissingServerError("libfaketime is not installed")
    return {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(file),
        "FAKETIME_CACHE_DURATION": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }


class TravellingRedis(RedisServer):
    """Daemons go by Redis's clock, so this moves a whole installation through time.

    It is Valkey, since Debian's Redis has an allocator that libfaketime cannot start under.
    """

    def __init__(self):
        super().__init__(program="valkey-server")

    def prepare(self):
        super().prepare()
        (offset := self.folder / "offset").write_text("+0\n")
        self.env = os.environ | with_clock_from(offset) | {"FAKETIME_NO_CACHE": "1"}

    def now(self):
        seconds, microseconds = self.client.time()
        return seconds + microseconds / 1e6

    def go_to(self, instant):
        """The clock runs on from there."""
        wanted = datetime.fromisoformat(instant).timestamp()
        (draft := self.folder / "offset.new").write_text(f"{wanted - time.time():+.3f}\n")
        draft.replace(self.folder / "offset")
        eventually(lambda: 0 <= self.now() - wanted + 0.01 < 600)

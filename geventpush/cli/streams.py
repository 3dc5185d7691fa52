"""Guards standard output and error, so that a closed pipe or a full disk gives no traceback."""

import io
import os
import sys
from typing import Any, TextIO

from geventpush.errors import UnreachableError

_STDOUT = 1


class _Stream(io.FileIO):
    """A standard stream that discards all further output after a write has failed."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self.fileno())
            if self.fileno() != _STDOUT:
                # A lost remark on standard error must not stop a command half way.
                return len(data)
            if isinstance(error, BrokenPipeError):
                raise SystemExit(1) from None  # The reader, such as `head`, has had enough.
            raise UnreachableError(
                f"Cannot write to standard output: {error.strerror}. The output is incomplete."
            ) from None


def guard_output() -> None:
    sys.stdout, sys.stderr = _guarded(1, sys.stdout), _guarded(2, sys.stderr)


def _guarded(descriptor: int, old: TextIO | None) -> TextIO:
    stream = _Stream(descriptor, "w", closefd=False)
    return io.TextIOWrapper(
        io.BufferedWriter(stream),
        old.encoding if old else "utf-8",
        old.errors if old else "replace",
        line_buffering=descriptor != _STDOUT or stream.isatty(),
    )

"""Opens an audience file that may be packed with gzip, and refuses formats other than CSV."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from geventpush.errors import InputError, first_line

MAX_UNPACKED_BYTES = 2**30
MAX_RATIO = 100
"""A file may unpack to more than `MAX_UNPACKED_BYTES` only within this many times its size."""

_GZIP = b"\x1f\x8b"
_HEAD_BYTES = 512
_SAVE_AS = 'Save it as "CSV UTF-8".'
_UNPACK = "Unpack it, and name the CSV file inside."
# For each format that is refused: how its files start, and what the error says.
_OTHER_FORMATS = {
    rb"PK\x03\x04.{26}(\[Content_Types|_rels/|docProps/|xl/|mimetype)": f"a workbook. {_SAVE_AS}",
    rb"\xd0\xcf\x11\xe0": f"an Excel workbook. {_SAVE_AS}",
    rb"PK\x03\x04": f"a zip archive. {_UNPACK}",
    rb".{257}ustar(\x00|  \x00)": f"a tar archive. {_UNPACK}",
    rb"7z\xbc\xaf|Rar!\x1a": f"a 7z or RAR archive. {_UNPACK}",
    rb"BZh\d1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd": f"packed with bzip2, xz or zstd. {_UNPACK}",
    _GZIP: f"packed with gzip twice. {_UNPACK}",
}


@contextmanager
def open_unpacked(path: Path) -> Iterator[BufferedReader | gzip.GzipFile]:
    """Open the file, unpacking it if it is gzip.

    The content decides and not the name, since browsers unpack some downloads but keep their names.
    """
    with path.open("rb") as file:
        if not file.peek(_HEAD_BYTES).startswith(_GZIP):
            _refuse_other_formats(file.peek(_HEAD_BYTES), path)
            yield file
            return
        with gzip.GzipFile(fileobj=file) as unpacked:
            _check_intact(unpacked, path, os.fstat(file.fileno()).st_size)
            unpacked.seek(0)
            _refuse_other_formats(unpacked.read(_HEAD_BYTES), path)
            unpacked.seek(0)
            yield unpacked


def _refuse_other_formats(head: bytes, path: Path) -> None:
    for start, words in _OTHER_FORMATS.items():
        if re.match(start, head, re.DOTALL):
            raise InputError(f"{path} is not CSV: it is {words}")


def _check_intact(unpacked: gzip.GzipFile, path: Path, size: int) -> None:
    """Unpack the whole file once, since damage found later would look like a fault in the rows."""
    if not size:
        raise InputError(f"{path} is a pipe of gzip data. Unpack it first, as with `zcat`.")
    most = max(MAX_UNPACKED_BYTES, MAX_RATIO * size)
    try:
        is_too_large = unpacked.seek(most + 1) > most
    except EOFError:
        raise InputError(f"{path} is cut short. Download or export it again.") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"{path} is damaged: {first_line(error)}. Download or export it again."
        ) from None
    if is_too_large:
        raise InputError(
            f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 30} GB and {MAX_RATIO} times its size."
            " If that is right, unpack it yourself and name the CSV file."
        )

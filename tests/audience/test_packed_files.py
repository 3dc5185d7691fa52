import bz2
import gzip
import io
import lzma
import tarfile
import tracemalloc
import zipfile

import pytest

from geventpush.audience import compression
from geventpush.audience.csv_file import read_csv
from geventpush.errors import InputError

CLEAN = ("id,token,platform\n" + "".join(f"{n},{n:064x},ios\n" for n in range(500))).encode()
PACKED = gzip.compress(CLEAN)


def read(tmp_path, content, name="users.csv.gz", encoding=None):
    (tmp_path / name).write_bytes(content)
    return list(read_csv(tmp_path / name, encoding, None))


def zipped(member):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(member, CLEAN)
    return buffer.getvalue()


def tarred():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("users.csv"))
    return buffer.getvalue()


def test_gzip_reads_like_the_plain_file_whatever_its_name(tmp_path):
    expected = read(tmp_path, CLEAN, "users.csv")
    assert len(expected[0]) == 500
    assert read(tmp_path, PACKED) == expected
    assert read(tmp_path, PACKED, "users.csv") == expected
    assert read(tmp_path, CLEAN) == expected
    assert read(tmp_path, PACKED + PACKED)[0].cut(500, 1000) == expected[0]
    in_utf16 = gzip.compress(CLEAN.decode().encode("utf-16"))
    assert read(tmp_path, in_utf16, encoding="utf-16") == expected


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (PACKED[:2], "cut short"),
        (PACKED[: len(PACKED) // 2], "cut short"),
        (PACKED[:-1], "cut short"),
        (PACKED[:300] + b"\xff" * 8 + PACKED[308:], "damaged"),
        (PACKED[:-8] + bytes(8), "damaged"),
        (PACKED + b"<html>", "damaged"),
        (gzip.compress(b""), "it is empty"),
        (gzip.compress(PACKED), "gzip twice"),
        (zipped("users.csv"), "a zip archive. Unpack it"),
        (zipped("[Content_Types].xml"), "a workbook. Save it as"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "an Excel workbook"),
        (tarred(), "a tar archive"),
        (bz2.compress(CLEAN), "bzip2"),
        (lzma.compress(CLEAN), "xz"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_unpacked_says_why(tmp_path, content, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, content)


def test_what_a_file_unpacks_to_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "MAX_UNPACKED_BYTES", 1000)
    assert len(read(tmp_path, PACKED)[0]) == 500
    with pytest.raises(InputError, match="100 times its size"):
        read(tmp_path, gzip.compress(CLEAN + b"\n" * 10**6))


@pytest.mark.parametrize("header", ["id,token,platform{}", "id,token,platform{},note"])
def test_a_header_of_a_hundred_thousand_commas_costs_little(tmp_path, header):
    content = CLEAN.replace(b"id,token,platform", header.format("," * 100_000).encode())
    tracemalloc.start()
    try:
        (page,) = read(tmp_path, content)
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()
    assert page.columns["id"] == list(range(500))


def test_a_long_cell_is_cut_as_a_databases_is_and_a_row_has_a_limit(tmp_path):
    (page,) = read(tmp_path, b"token,platform,note\naa,ios," + b"x" * 200_000)
    assert page.columns["note"] == ["x" * 8192]
    for cells in (b"x" * 2**20, b'"a\n",' * 2**18):
        with pytest.raises(InputError, match="line 3: the row is over the limit of 1 MB"):
            read(tmp_path, b"token,platform,note\naa,ios,\nbb,ios," + cells)

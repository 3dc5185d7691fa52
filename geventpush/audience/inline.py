"""Reads the devices that are listed in the campaign itself, under `audience.devices`."""

from collections.abc import Iterator

from geventpush.audience.columns import locate, named_rows_in_pages, normal_name, plain_column
from geventpush.documents import Table
from geventpush.errors import InputError
from geventpush.model.devices import Page


def read_inline(devices: list[Table], default_platform: str | None) -> Iterator[Page]:
    rows = [_row(number, device) for number, device in enumerate(devices, 1)]
    if not rows:
        return
    given = list(dict.fromkeys(name for row in rows for name in row))
    names = locate(given, default_platform, "`audience.devices`")
    for chunk in named_rows_in_pages(rows):
        yield Page({name: plain_column(name, [row.get(name) for row in chunk]) for name in names})


def _row(number: int, device: Table) -> Table:
    row = {normal_name(name): value for name, value in device.items()}
    if len(row) < len(device):
        raise InputError(f"Device {number} of `audience.devices` has a key twice. Keep one.")
    for name, value in row.items():
        if isinstance(value, int) and abs(value) >= 2**63:
            raise InputError(f"Device {number} of `audience.devices`: put its `{name}` in quotes.")
    return row if row.get("id") is not None else {**row, "id": number}

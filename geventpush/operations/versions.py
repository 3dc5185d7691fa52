"""The versions of a campaign's text, one for each variant and language, and samples of them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from geventpush.model.devices import Cell, Page
from geventpush.model.message import language_tag
from geventpush.model.personal import PayloadTemplate, personal_message
from geventpush.model.references import REFERENCE_LENGTH
from geventpush.model.run import Plan
from geventpush.model.sections import to_written
from geventpush.model.template_values import UnfitError
from geventpush.operations.planning import Planned
from geventpush.operations.samples import DEFAULT_LANGUAGE
from geventpush.pipeline.feed import platform_name
from geventpush.pipeline.render import renderer_for
from geventpush.providers import provider_type


class Version(NamedTuple):
    variant: str | None
    language: str
    """A key of the message's `languages`, or `default`."""
    plan: Plan
    """A plan that sends this variant to everyone."""

    @property
    def tag(self) -> str:
        return "" if self.language == DEFAULT_LANGUAGE else language_tag(self.language)


class RenderedVersion(msgspec.Struct, frozen=True):
    """One version's message for one row of the audience. With an `error`, that row would fail."""

    variant: str | None
    language: str
    row: Cell
    """The row's `id`, or null if there is no row to show, and every column counts as empty."""
    message: dict[str, Any]
    platform: str | None = None
    """The one among the audience's platforms on which it leaves the fewest bytes."""
    bytes: int = 0
    bytes_left: int | None = None
    error: str | None = None


def versions_of(plan: Plan) -> list[Version]:
    return [
        Version(name, language, own)
        for name, own in plan.unshared().items()
        for language in (DEFAULT_LANGUAGE, *own.message.languages)
    ]


def render_versions(planned: Planned, skip: int) -> Iterator[RenderedVersion]:
    """Render each version for a row in its language, or else for any, after `skip` such rows."""
    page = sample_page(planned)
    cells = set(page.columns.get("platform", ()))
    used = {
        platform_name(cell, planned.cleaners) or planned.plan.default_platform for cell in cells
    }
    providers = [name for name in planned.plan.providers if name in used] or planned.plan.providers
    for version in versions_of(planned.plan):
        rows = _rows_in_language(page, version) or range(len(page))
        at = rows[skip % len(rows)] if rows else None
        row = {} if at is None else {name: cells[at] for name, cells in page.columns.items()}
        row["token"] = "x" * len(str(row.get("token") or ""))  # Only admins may see tokens.
        yield _render(version, row, providers)


def sample_page(planned: Planned) -> Page:
    """The first rows of the audience. A query's very first page has only the rows without an id."""
    return planned.first[-1] if planned.first else Page({"id": []})


def _rows_in_language(page: Page, version: Version) -> list[int]:
    language_of = personal_message(version.plan.message).language_of
    cells = page.columns.get("language", ())
    fitting = {cell for cell in set(cells) if language_of(cell) == version.tag}
    return [at for at, cell in enumerate(cells) if cell in fitting]


def _render(version: Version, row: dict[str, Any], providers: list[str]) -> RenderedVersion:
    message = version.plan.message
    personal = personal_message(message)
    rendered = RenderedVersion(version.variant, version.language, row.get("id"), {})
    try:
        fills = personal.fills(version.tag, [row.get(name) for name in personal.columns])
    except UnfitError as error:
        fills, rendered = personal.least_fills(version.tag), replace(rendered, error=str(error))
    filled = PayloadTemplate(msgspec.json.encode(to_written(personal.blank))).fill(fills)
    rendered = replace(rendered, message=msgspec.json.decode(filled))
    for kind in map(provider_type, providers):
        renderer = renderer_for(message, kind, version.plan.track)
        size = renderer.size([*fills, b"0" * REFERENCE_LENGTH])  # Only a tracked message has one.
        left = renderer.limit - size
        is_tightest = rendered.bytes_left is None or left < rendered.bytes_left
        if is_tightest and not kind.skip_reason(personal.blank):
            rendered = replace(rendered, platform=kind.name, bytes=size, bytes_left=left)
    if (rendered.bytes_left or 0) < 0:
        return replace(rendered, error=rendered.error or "PayloadTooLarge")
    return rendered

"""`--to-testers`: every language and variant of a campaign, to the users under `users.testers`."""

from contextlib import closing
from typing import Any

from msgspec.structs import replace

from geventpush.audience.columns import KNOWN
from geventpush.audience.users import EXAMPLE, open_users
from geventpush.errors import InputError
from geventpush.model.devices import Page
from geventpush.model.users import digest_user, user_name
from geventpush.operations.planning import Planned
from geventpush.operations.send_to_user import Answer, rows_of_users, send_tests, without_limits
from geventpush.operations.versions import sample_page, versions_of
from geventpush.operations.workspace import Workspace
from geventpush.settings import Settings

MAX_TEST_PUSHES = 1000


def send_to_testers(workspace: Workspace, planned: Planned) -> list[Answer]:
    page, versions = _rows_of_testers(workspace.settings, planned), versions_of(planned.plan)
    if len(page) * len(versions) > MAX_TEST_PUSHES:
        raise InputError(
            f"{len(versions):,} versions of the text for {len(page):,} devices are over the limit"
            f" of {MAX_TEST_PUSHES:,} pushes in a test. List fewer users under `users.testers`."
        )
    tests = []
    for version in versions:
        plan = version.plan
        language = {"language": [version.tag] * len(page)} if plan.message.languages else {}
        tests.append((plan, replace(page, columns=page.columns | language)))
    answers = send_tests(workspace, without_limits(planned), tests)
    return [
        replace(answer, variant=version.variant, language=version.language)
        for version, own in zip(versions, answers, strict=True)
        for answer in own
    ]


def _rows_of_testers(settings: Settings, planned: Planned) -> Page:
    """The testers' devices. One who is not in the audience takes the columns of its first row."""
    testers = list(map(user_name, settings.users.testers))
    if not testers:
        raise InputError("There are no testers. List their ids in the settings' `users.testers`.")
    has_users = "user_id" in planned.plan.columns
    rows = _as_rows(rows_of_users(settings, planned, testers, MAX_TEST_PUSHES)) if has_users else []
    if settings.users.sql is not None:
        with closing(open_users(settings)) as users:
            devices = _as_rows(users.read(planned.app, testers))
        own = {digest_user(row["user_id"]): row for row in rows}
        first = next(iter(_as_rows(sample_page(planned).cut(0, 1))), {})
        rows = [
            own.get(digest_user(device["user_id"]), first)
            | {name: device.get(name) for name in KNOWN}
            | {"id": number if device["id"] is None else device["id"]}
            for number, device in enumerate(devices, 1)
        ]
    if not rows:
        raise InputError(
            "No tester has a device. Check the ids in the settings' `users.testers`."
            if settings.users.sql
            else f'No tester is in the audience. To reach them, add to [users]: sql = "{EXAMPLE}"'
        )
    names = dict.fromkeys([*rows[0], *planned.plan.columns])
    return Page({name: [row.get(name) for row in rows] for name in names})


def _as_rows(page: Page) -> list[dict[str, Any]]:
    rows = zip(*page.columns.values(), strict=True)
    return [dict(zip(page.columns, row, strict=True)) for row in rows]

"""The Python client, for sending from your own program.

It monkey-patches nothing, and is safe to share between threads.
"""

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from types import TracebackType
from typing import Any, Self
from uuid import UUID

import msgspec

from geventpush.documents import Table, convert, parse_document
from geventpush.engine.push_checks import PushChecker
from geventpush.errors import InputError, NotFoundError, first_line
from geventpush.model.campaign import parse_campaign
from geventpush.model.campaign_input import read_campaign_file
from geventpush.model.edits import parse_edit
from geventpush.model.status import Status
from geventpush.model.urgent import parse_push
from geventpush.operations import consent, editing, keyed_pushes
from geventpush.operations.erase import erase
from geventpush.operations.events import Recorder, ReportedEvents
from geventpush.operations.report import build_report, find_run
from geventpush.operations.submit import submit
from geventpush.operations.user_counts import with_user_counts
from geventpush.operations.user_report import report_on_user
from geventpush.operations.workspace import Workspace
from geventpush.pipeline.render import check_sendable
from geventpush.providers import working_types
from geventpush.settings import Settings
from geventpush.store import gate, pushes, waiting
from geventpush.store.link import Link
from geventpush.store.opening import open_redis

_CONNECTIONS = 32


class Client:
    """Queues urgent pushes and campaigns in Redis, for the daemons to send.

    `config` is the settings file, found as the commands find it. The providers' keys are not read.
    `app` is needed if the settings have several.

    Methods raise `InputError` for input that must change, and `UnreachableError` if a later try may
    work.
    """

    def __init__(
        self, config: str | os.PathLike[str] | None = None, *, app: str | None = None
    ) -> None:
        self._settings = Settings(None if config is None else Path(config))
        self._app = app and self._settings.choose_app(app)
        self._checkers = {name: PushChecker(self._settings, name) for name in self._settings.apps}
        self._recorder = Recorder()
        redis = self._settings.redis
        self._link = redis and Link(redis, connections=_CONNECTIONS)

    def push(
        self,
        devices: Sequence[Mapping[str, Any]] | None = None,
        message: Mapping[str, Any] | None = None,
        *,
        users: Sequence[str | int | UUID] | None = None,
        segment: str | None = None,
        channel: str | None = None,
        params: Mapping[str, Any] | None = None,
        category: str | None = None,
        id: str | int | None = None,
        key: str | int | None = None,
        delay: timedelta | float | str | None = None,
        send_at: datetime | float | str | None = None,
        expires_at: datetime | float | None = None,
    ) -> None:
        """Queue an urgent push for `devices`, `users`, a `segment` or a `channel`, now or later."""
        fields = {
            "devices": devices,
            "users": users,
            "segment": segment,
            "channel": channel,
            "params": params,
            "message": message,
            "category": category,
            "id": id,
            "key": key,
            "delay": delay.total_seconds() if isinstance(delay, timedelta) else delay,
            "send_at": send_at,
            "expires_at": expires_at,
        }
        entry = _as_json({name: value for name, value in fields.items() if value is not None})
        app = self._settings.choose_app(self._app)
        push = self._checkers[app].check(parse_push(entry), round(time.time() * 1000))
        if not push.message.has_text:
            names = self._settings.apps[app]
            kinds = [kind for kind in working_types() if kind.name in names]
            if len(kinds) == len(names):  # a daemon may have a plug-in that this host lacks
                check_sendable(push.message, kinds)
        with self._workspace() as workspace:
            shard = workspace.shard(app)
            if push.waits:
                if refusal := waiting.room(shard, self._settings.sender.max_queued).refusal(push):
                    raise refusal
                entry = entry if delay is None else push.counted_from(shard.now_ms()).as_entry()
            gate.admit_pushes(shard, [push], self._checkers[app].needs_of)
            pushes.add(shard, [entry], push.size)

    def cancel_push(self, key: str | int) -> str:
        """Cancel the push that waits under the key: "cancelled", "too_late" or "not_found"."""
        with self._workspace() as workspace:
            return keyed_pushes.cancel(workspace.shard(self._app), key)

    def get_push(self, key: str | int) -> dict[str, Any] | None:
        """Return the push that waits under the key, or None if none does."""
        with self._workspace() as workspace, suppress(NotFoundError):
            return dict(keyed_pushes.show(workspace.shard(self._app), key))
        return None

    def submit(self, campaign: Mapping[str, Any] | str | os.PathLike[str]) -> Status:
        """Queue a campaign, given as its keys or as a file. Doing so again changes nothing."""
        document, source, folder = _read(campaign, "the campaign")
        parsed = parse_campaign(document, source, self._app)
        with self._workspace() as workspace:
            return submit(workspace, parsed, folder).status.public()

    def edit(self, id: str | int, changes: Mapping[str, Any] | str | os.PathLike[str]) -> Status:
        """Change a campaign's message or rate, or move one that has not started.

        `changes` is the whole campaign or only the keys that change, given as keys or as a file.
        """
        document, source, folder = _read(changes, "the edit")
        content = parse_edit(document, source)
        with self._workspace() as workspace:
            (run, *_), _ = editing.edit(workspace, str(id), self._app, content, folder)
            return workspace.latest(str(id), run.app).public()

    def status(self, id: str | int) -> Status:
        """Return the status of a run, or of a campaign's latest run."""
        with self._workspace() as workspace:
            return with_user_counts(workspace, workspace.latest(str(id), self._app)).public()

    def report(self, id: str | int) -> dict[str, Any]:
        """Return what a campaign achieved, as `geventpush report --json` prints it."""
        with self._workspace() as workspace:
            return _as_dict(build_report(workspace, find_run(workspace, str(id), self._app)))

    def opt_out(
        self,
        *users: str | int | UUID,
        category: str | None = None,
        until: datetime | timedelta | str | None = None,
    ) -> dict[str, Any]:
        """Stop sending to the users: everything or one category, for good or `until` a time."""
        with self._workspace() as workspace:
            return _as_dict(consent.opt_out(workspace, self._app, users, category, until))

    def opt_in(self, *users: str | int | UUID, category: str | None = None) -> dict[str, Any]:
        """Lift the users' general opt-out, or that of one category. Their others stay."""
        with self._workspace() as workspace:
            return _as_dict(consent.opt_in(workspace, self._app, users, category))

    def user(self, id: str | int | UUID) -> dict[str, Any]:
        """Say why a user got nothing: their devices, opt-outs, caps, what waits, and results."""
        with self._workspace() as workspace:
            return _as_dict(report_on_user(workspace, self._app, id))

    def erase(self, id: str | int | UUID) -> dict[str, Any]:
        """Opt a user out, and remove their ids, tokens and columns from Redis for good."""
        with self._workspace() as workspace:
            return _as_dict(erase(workspace, self._app, id))

    def record_events(self, events: Sequence[Mapping[str, str]]) -> dict[str, int]:
        """Record opens and receipts, each a `ref` and an `event`. Return the counts by result."""
        source = "the events"
        document = parse_document(_as_json({"events": events}), source, is_json=True)
        reported = convert(document, ReportedEvents, source)
        with self._workspace() as workspace:
            return _as_dict(self._recorder.record_reported(workspace, reported))

    def close(self) -> None:
        if self._link:
            self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.close()

    @contextmanager
    def _workspace(self) -> Iterator[Workspace]:
        if self._link:
            yield Workspace(self._settings, self._link, via="client")
        else:
            # The private Redis runs only while a process uses it, so each call opens and closes it.
            with open_redis(self._settings) as (link, _):
                yield Workspace(self._settings, link, via="client")


def _read(given: Mapping[str, Any] | str | os.PathLike[str], name: str) -> tuple[Table, str, Path]:
    """Return the document, its name in errors, and the folder where a relative CSV path starts."""
    if isinstance(given, Mapping):
        return parse_document(_as_json(given), name, is_json=True), name, Path()
    return read_campaign_file(Path(given)), str(given), Path(given).parent


def _as_dict(reply: msgspec.Struct) -> dict[str, Any]:
    return dict(msgspec.to_builtins(reply))


def _as_json(value: object) -> bytes:
    def to_builtin(item: object) -> object:
        if isinstance(item, Mapping):
            return dict(item)
        if isinstance(item, str | os.PathLike):
            return "".join(os.fspath(item))  # a subclass, such as Django's SafeString
        raise TypeError(f"{type(item).__name__} is no JSON value")

    try:
        # Bytes are left for `to_builtin` to refuse, since msgspec would send them as base64.
        binary = (bytes, bytearray, memoryview)
        builtins = msgspec.to_builtins(value, builtin_types=binary, enc_hook=to_builtin)
        return json.dumps(
            builtins, default=to_builtin, ensure_ascii=False, allow_nan=False
        ).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot send this: {first_line(error)}. Convert it to text.") from None

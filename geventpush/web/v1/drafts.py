"""The routes of /v1/drafts."""

from datetime import datetime
from functools import partial
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct
from msgspec.structs import replace

from geventpush.clock import clock
from geventpush.documents import Table, convert
from geventpush.errors import ForbiddenError, InputError
from geventpush.model.audience import check_named_audience
from geventpush.model.drafts import Count, CountState, Draft
from geventpush.model.status import Status
from geventpush.operations import drafts
from geventpush.operations.draft_plans import plan_draft
from geventpush.operations.send_to_testers import send_to_testers
from geventpush.operations.send_to_user import Answer
from geventpush.operations.versions import RenderedVersion, render_versions
from geventpush.settings.team import Role
from geventpush.store import history
from geventpush.store.drafts import note_seen
from geventpush.store.runs import was_submitted
from geventpush.web.auth import roles
from geventpush.web.routing import BODY, Body, Call, Route, read_cursor, route_in, write_cursor
from geventpush.web.v1.schemas import AppQuery, Listing, PageQuery

T = TypeVar("T")

ROUTES: list[Route] = []
route = partial(route_in, ROUTES)

_MAX_BODY_BYTES = 2**20
_DRAFT = {"audience": {"segment": "country", "params": {"code": "DE"}}, "message": {"body": "Hi"}}
_Revision = Annotated[int, Meta(ge=0, lt=2**31)]


class DeleteQuery(AppQuery, frozen=True):
    revision: Annotated[_Revision, Meta(description="Only if it is still at this.")] | None = None


class AtRevision(Struct, frozen=True):
    """With `revision`, the request is refused if the draft is at another."""

    revision: _Revision | None = None


class PreviewOptions(AtRevision, frozen=True):
    """`campaign` is rendered in place of the saved draft, and is neither saved nor counted."""

    campaign: Table | None = None
    row: Annotated[int, Meta(ge=0, description="How many rows to pass over.")] = 0
    recount: Annotated[bool, Meta(description="False keeps a count that still holds.")] = True
    wait_s: Annotated[float, Meta(ge=0, le=20, description="How long to await the count.")] = 10


class Preview(Struct):
    """`revision` and `count` are null if a `campaign` was given."""

    revision: int | None
    columns: list[str]
    samples: list[RenderedVersion]
    count: Count | None = None


class Approve(Struct, frozen=True):
    """With `devices`, the approval is refused unless that is the count."""

    revision: _Revision
    devices: int | None = None


class Reject(AtRevision, frozen=True):
    note: Annotated[str, Meta(max_length=2000)] | None = None


@route("GET", "/drafts")
def list_drafts(call: Call[PageQuery]) -> Listing[Draft]:
    """List the drafts that are not approved, the latest first."""
    query, start = call.query, read_cursor(call.query.cursor, _Revision) or 0
    found, rest = drafts.page_of_drafts(call.context.workspace(), query.app, start, query.limit)
    return Listing([_shown(call, draft) for draft in found], write_cursor(rest))


@route("PUT", "/drafts/{id}", Body(Table, _DRAFT, _MAX_BODY_BYTES))
def save_draft(call: Call[AppQuery]) -> Draft:
    """Save a campaign as a draft, however incomplete. With `revision`, only if it is at that."""
    campaign = call.parse(lambda raw: check_named_audience(raw, is_whole=False))
    base = convert(campaign.pop("revision", None), _Revision | None, BODY, "revision")  # type: ignore[arg-type]
    if str(campaign.pop("id", call.id)) != call.id:
        raise InputError("The body's `id` is not the one in the path. Make the two agree.", "id")
    app = _app_of(call, campaign)
    return _shown(call, drafts.save(call.context.workspace(), app, call.id, campaign, base))


@route("GET", "/drafts/{id}")
def read_draft(call: Call[AppQuery]) -> Draft:
    """Read a draft, with its latest count or that count's progress."""
    draft = _find(call)
    if call.caller.role in roles.APPROVERS:
        drafts.note_first_count_seen(call.context.workspace(), draft)
    return _shown(call, draft)


@route("DELETE", "/drafts/{id}")
def delete_draft(call: Call[DeleteQuery]) -> Draft:
    """Delete a draft. A campaign that came of it goes on."""
    workspace, query = call.context.workspace(), call.query
    return _shown(call, drafts.delete(workspace, call.id, query.app, query.revision))


@route("POST", "/drafts/{id}/preview", Body(PreviewOptions, {}, _MAX_BODY_BYTES, False))
def preview_draft(call: Call[AppQuery]) -> Preview:
    """Render every language and variant for real rows, and count who would get the draft."""
    options, workspace = _options(call, PreviewOptions), call.context.workspace()
    if (campaign := options.campaign) is None:
        draft = _find(call, options.revision)
        app, campaign, is_edit = draft.app, draft.campaign, draft.is_edit
    else:
        draft, app = None, _app_of(call, campaign)
        is_edit = was_submitted(workspace.shard(app), call.id)
    with call.context.submitting():
        checked = plan_draft(workspace, app, call.id, campaign, is_edit=is_edit)
        samples = list(render_versions(checked.planned, options.row))
    if draft is None:
        return Preview(None, checked.planned.plan.columns, samples)
    count = draft.count
    if not (count and _still_holds(count, checked.query_digest, recount=options.recount)):
        count = call.context.counter.count(workspace, draft, checked, options.wait_s)
    if count.state is CountState.DONE:
        note_seen(workspace.shard(app), draft.id, count, workspace.who)
    return Preview(draft.revision, checked.planned.plan.columns, samples, count)


def _still_holds(count: Count, query_digest: str, *, recount: bool) -> bool:
    if count.state is not CountState.DONE or count.query_digest != query_digest:
        return False
    # A long count serves for as long as it took, or a caller who polls would never see it end.
    age_s = clock.now() - datetime.fromisoformat(count.counted_at or "").timestamp()
    return not recount or (count.took_s > 1 and age_s < count.took_s)


@route("POST", "/drafts/{id}/test", Body(AtRevision, {}, _MAX_BODY_BYTES, False))
def test_draft(call: Call[AppQuery]) -> Listing[Answer]:
    """Send every language and variant to the testers."""
    draft, workspace = _find(call, _options(call, AtRevision).revision), call.context.workspace()
    with call.context.submitting():
        checked = plan_draft(workspace, draft.app, draft.id, draft.campaign, is_edit=draft.is_edit)
        # Whoever lists devices can call any of them a tester's, and so send without approval.
        is_listed = not (checked.planned.plan.query or workspace.settings.users.sql)
        if is_listed and call.caller.role is not Role.ADMIN:
            raise ForbiddenError("To test a list of devices, the settings need `users.sql`.")
        answers = send_to_testers(workspace, checked.planned)
    history.record(
        workspace.shard(draft.app), draft.id, drafts.entry_about(workspace, draft, "test")
    )
    return Listing(answers)


@route("POST", "/drafts/{id}/approve", Body(Approve, {"revision": 1}, _MAX_BODY_BYTES))
def approve_draft(call: Call[AppQuery]) -> Status:
    """Approve one revision, which submits or edits its campaign. A repeat sends nothing more."""
    given, context = _options(call, Approve), call.context
    approver = context.approver()
    with context.submitting():
        return approver.approve(call.id, call.query.app, given.revision, given.devices).public()


@route("POST", "/drafts/{id}/reject", Body(Reject, {"note": "Wrong link."}, _MAX_BODY_BYTES, False))
def reject_draft(call: Call[AppQuery]) -> Draft:
    """Reject a draft, with a note for its authors."""
    given, workspace = _options(call, Reject), call.context.workspace()
    note = (given.note or "").strip() or None
    return _shown(call, drafts.reject(workspace, call.id, call.query.app, given.revision, note))


def _find(call: Call[AppQuery], revision: int | None = None) -> Draft:
    draft, _ = drafts.find(call.context.workspace(), call.id, call.query.app)
    drafts.check_revision(draft, revision)
    return draft


def _options(call: Call[Any], shape: type[T]) -> T:
    """Read the body. An empty one counts as {}."""
    return convert(call.parse(dict) if call.body.strip() else {}, shape, BODY)


def _app_of(call: Call[AppQuery], campaign: Table) -> str:
    """Take the `app` out of the campaign, and return the one that it or the query names."""
    named = campaign.pop("app", None)
    if named is not None and (not isinstance(named, str) or call.query.app not in (None, named)):
        raise InputError("The body's `app` must be an app's name, and the query's if any.", "app")
    return call.context.settings.choose_app(named or call.query.app)


def _shown(call: Call[Any], draft: Draft) -> Draft:
    """Blank the listed devices for all but admins, who alone see whole tokens."""
    if call.caller.role is Role.ADMIN:
        return draft
    return replace(draft, campaign=drafts.with_blank_devices(draft.campaign))

"""The routes that pause or resume every campaign at once."""

from functools import partial
from typing import Annotated, Any

from msgspec import Meta, Struct

from geventpush.model.status import RunStatus
from geventpush.operations import control_all
from geventpush.store.pause_all import PausedApp
from geventpush.web.routing import Call, Route, route_in
from geventpush.web.v1.schemas import AppsQuery

ROUTES: list[Route] = []
route = partial(route_in, ROUTES)


class HeldQuery(AppsQuery, frozen=True):
    force: Annotated[bool, Meta(description="Override the holds: what is refused fails.")] = False


class PausedApps(Struct):
    """`paused` lists the apps whose campaigns are all paused."""

    paused: list[PausedApp]


class ChangedRuns(PausedApps):
    """`changed` is how many runs the request changed, and `paused` the apps that are paused now."""

    changed: int


@route("GET", "/pause-all")
def read_pause_all(call: Call[AppsQuery]) -> PausedApps:
    """Say in which apps every campaign is paused, by whom and since when."""
    return PausedApps(control_all.paused_apps(call.context.workspace(), call.query.app))


@route("POST", "/pause-all")
def pause_all(call: Call[AppsQuery]) -> ChangedRuns:
    """Pause every campaign, and those submitted later. Urgent pushes go on."""
    return _reply(call, control_all.pause_everything(call.context.workspace(), call.query.app))


@route("POST", "/resume-all")
def resume_all(call: Call[AppsQuery]) -> ChangedRuns:
    """Undo `pause-all`. A run that was paused for another cause stays paused."""
    return _reply(call, control_all.resume_everything(call.context.workspace(), call.query.app))


@route("POST", "/resume-held")
def resume_held(call: Call[HeldQuery]) -> ChangedRuns:
    """Lift every hold, after the settings have been mended and reloaded."""
    workspace, query = call.context.workspace(), call.query
    return _reply(call, control_all.resume_held(workspace, query.app, force=query.force))


def _reply(call: Call[Any], changed: list[RunStatus]) -> ChangedRuns:
    return ChangedRuns(read_pause_all(call).paused, len(changed))

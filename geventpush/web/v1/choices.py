"""The routes that tell a composer what a campaign can be made of, without showing any SQL."""

from functools import partial

from msgspec import Struct

from geventpush.model.categories import read_categories
from geventpush.settings import Settings
from geventpush.settings.people import CategorySettings
from geventpush.settings.segments import ParamSettings
from geventpush.sql.connecting import dialect_of
from geventpush.sql.text import parameter_names
from geventpush.web.routing import Call, Route, route_in
from geventpush.web.v1.schemas import AppQuery, Listing

ROUTES: list[Route] = []
route = partial(route_in, ROUTES)


class Segment(Struct):
    """`params` has every parameter of the SQL, also those that the settings do not describe."""

    name: str
    label: str
    params: dict[str, ParamSettings]


class CategoryChoice(Struct):
    name: str
    default: bool
    caps: list[str]
    quiet_hours: str | None


class Choices(Struct):
    """`testers` is how many there are, and `can_track` whether [tracking] has a secret."""

    apps: list[str]
    categories: list[CategoryChoice]
    goals: list[str]
    testers: int
    can_track: bool


@route("GET", "/segments")
def list_segments(call: Call[AppQuery]) -> Listing[Segment]:
    """List the segments of the settings, with their parameters."""
    settings = call.context.settings
    return Listing([_describe(settings, name) for name in settings.segments])


def _describe(settings: Settings, name: str) -> Segment:
    segment = settings.segment(name)
    dialect = dialect_of(settings, settings.choose_database(segment.database))
    others = sorted(parameter_names(dialect, segment.sql) - segment.params.keys())
    params = segment.params | dict.fromkeys(others, ParamSettings())
    return Segment(name, segment.label or name, params)


@route("GET", "/choices")
def read_choices(call: Call[AppQuery]) -> Choices:
    """Read what else a campaign can name: the caller's apps, the categories and the goals."""
    settings, categories = call.context.settings, []
    for name in read_categories(settings):
        each = settings.section(CategorySettings, "categories", name)
        caps = [each.cap] if isinstance(each.cap, str) else each.cap
        categories.append(CategoryChoice(name, each.default, caps, each.quiet_hours))
    goals, can_track = list(settings.raw("goals")), bool(settings.raw("tracking", "secret"))
    return Choices(list(settings.apps), categories, goals, len(settings.users.testers), can_track)

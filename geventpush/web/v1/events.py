"""The route by which a backend passes on its apps' events."""

from functools import partial

from geventpush.documents import convert
from geventpush.model.references import REFERENCE_LENGTH
from geventpush.operations.events import Recorded, ReportedEvents
from geventpush.web.routing import BODY, Body, Call, Route, route_in
from geventpush.web.v1.schemas import NoQuery

ROUTES: list[Route] = []
route = partial(route_in, ROUTES)

_MAX_BODY_BYTES = 2 * 2**20
_EVENTS = {"events": [{"ref": "0" * REFERENCE_LENGTH, "event": "opened"}]}


@route("POST", "/events", Body(ReportedEvents, _EVENTS, _MAX_BODY_BYTES))
def record_events(call: Call[NoQuery]) -> Recorded:
    """Record opens and receipts. A reference names its own app, and a repeat changes nothing."""
    reported = call.parse(lambda raw: convert(raw, ReportedEvents, BODY))
    return call.context.recorder.record_reported(call.context.workspace(), reported)

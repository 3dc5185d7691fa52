"""The routes that tell more of a run than its status does: who gets what, and what to mend."""

from functools import partial
from typing import cast

from msgspec import Struct

from geventpush.errors import NotFoundError
from geventpush.model.message import Message
from geventpush.model.sections import to_written
from geventpush.providers import advice_for
from geventpush.store import runs
from geventpush.web.routing import Call, Route, route_in
from geventpush.web.v1.schemas import AppQuery, Listing

ROUTES: list[Route] = []
route = partial(route_in, ROUTES)


class ArmMessage(Struct):
    """A share of the audience and its whole message, which the control group lacks.

    A run without variants or a control group has one of these, with no name.
    """

    name: str | None
    share: float
    message: Message | None


class Advice(Struct):
    """The likely cause of a reason that a provider gave, and its remedy."""

    reason: str
    advice: str


@route("GET", "/campaigns/{id}/variants")
def list_variants(call: Call[AppQuery]) -> Listing[ArmMessage]:
    """List what each share of a run's audience gets, before personal text is filled in."""
    status = call.context.workspace().latest(call.id, call.query.app)
    if not (plan := runs.plan_of(call.context.shard(status.app), status.id)):
        raise NotFoundError("The messages of urgent pushes are not kept.")
    if not plan.experiment:
        return Listing([ArmMessage(None, 1, _written(plan.message))])
    messages = {each.name: _written(each.message) for each in plan.experiment.variants}
    arms = plan.experiment.arms.items()
    return Listing([ArmMessage(name, share, messages.get(name)) for name, share in arms])


def _written(message: Message) -> Message:
    return cast(Message, to_written(message))  # The type is for the OpenAPI document.


@route("GET", "/campaigns/{id}/advice")
def list_advice(call: Call[AppQuery]) -> Listing[Advice]:
    """List what to do about the reasons for which a run's devices were refused."""
    status = call.context.workspace().latest(call.id, call.query.app)
    return Listing([Advice(*each) for each in advice_for(status.reasons)])

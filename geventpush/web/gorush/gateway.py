"""gorush's routes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import islice

import falcon
import msgspec

from geventpush import __version__
from geventpush.documents import Table
from geventpush.engine.runtime import App
from geventpush.errors import UnreachableError
from geventpush.model.gorush import Feedback, GorushReport
from geventpush.store import gorush
from geventpush.store.shard import new_token
from geventpush.web.context import WebContext
from geventpush.web.gorush.failures import PLATFORM_NAMES, log_entry
from geventpush.web.gorush.items import read_items
from geventpush.web.gorush.sync_mode import Waiters
from geventpush.web.gorush.translate import Order, make_order
from geventpush.web.problems import Problem, RefusalError
from geventpush.web.routing import Responder

MAX_TOKENS = 100_000
MAX_LOGS = 10_000
_MISSING = "Missing notifications field."
_TASKS = ("success_tasks", "failure_tasks", "submitted_tasks", "total_count")


def owns(path: str) -> bool:
    return path.startswith("/api/") or path == "/version"


def set_headers(response: falcon.Response) -> None:
    response.content_type = "application/json; charset=utf-8"
    response.set_header("X-GORUSH-VERSION", __version__)


def error_body(refusal: Problem) -> bytes:
    """Clients compare gorush's one vague message, so the cause stands beside it."""
    body = {"code": refusal.status, "message": refusal.detail}
    if refusal.detail.startswith(_MISSING):
        body |= {"message": _MISSING, "detail": refusal.detail.removeprefix(_MISSING).strip()}
    return msgspec.json.encode(body)


class Gateway:
    def __init__(self, context: WebContext) -> None:
        self._context = context
        self._waiters = Waiters(context)

    def responders(self) -> Iterator[tuple[str, str, Responder]]:
        yield "POST", "/api/push", self._push
        yield "GET", "/api/stat/app", self._show_counters
        yield "GET", "/version", self._show_version

    def stop_waiting(self) -> None:
        self._waiters.stop()

    def _push(self, request: falcon.Request, response: falcon.Response) -> None:
        context, settings = self._context, self._context.http.gorush
        with context.bodies.read(request) as body:
            orders = context.pace.compute(len(body), partial(self._read_orders, body))
            waiting = self._waiters.watching(orders, settings.sync_timeout)
            with waiting if settings.sync else nullcontext():
                self._store(orders)
        logs = [log_entry(each, settings) for each in islice(_feedback(orders), MAX_LOGS)]
        reply: Table = {"counts": sum(o.counts for o in orders), "logs": logs, "success": "ok"}
        if omitted := sum(len(order.failures) for order in orders) - len(logs):
            reply["logs_omitted"] = omitted
        if settings.sync and (pending := sum(order.devices for order in orders)):
            reply["pending"] = pending
        response.data = msgspec.json.encode(reply)

    def _read_orders(self, body: bytes) -> list[Order]:
        settings = self._context.http.gorush
        try:
            items = read_items(body)
        except ValueError as error:
            raise RefusalError(400, f"{_MISSING} {error}.") from None
        if not items:
            raise RefusalError(400, "Notifications field is empty.")
        if len(items) > (most := settings.max_notification):
            raise RefusalError(400, f"Number of notifications({len(items)}) over limit({most})")
        if (tokens := sum(len(item.tokens) for item in items)) > MAX_TOKENS:
            raise RefusalError(400, f"Number of tokens({tokens}) over limit({MAX_TOKENS})")
        runtime, app, has_hook = (
            self._context.runtime,
            self._app(),
            bool(settings.feedback_hook_url),
        )
        return [
            make_order(item, runtime, app, new_token() if settings.sync else "", has_hook=has_hook)
            for item in items
        ]

    def _app(self) -> App:
        apps, name = self._context.runtime.apps, self._context.http.gorush.app
        if name is None and len(apps) > 1:
            raise RefusalError(503, "There are several apps. Name one in `http.gorush.app`.")
        return apps[name or next(iter(apps))]

    def _store(self, orders: Sequence[Order]) -> None:
        """An error status always means that the whole request may be sent again."""
        by_app = defaultdict(list)
        for order in orders:
            if not order.is_dry:
                by_app[order.app].append(order)
        for number, (app, own) in enumerate(by_app.items()):
            try:
                self._context.inbox.add(
                    self._context.shard(app),
                    [entry for order in own for entry in order.entries],
                    sum(order.devices for order in own),
                    self._context.http.max_backlog,
                    _report_on(own),
                )
            except UnreachableError as error:
                if not number:
                    raise
                for order in own:
                    order.reject(str(error))

    def _show_counters(self, _: falcon.Request, response: falcon.Response) -> None:
        counts: Counter[str] = Counter()
        for app in list(self._context.runtime.apps):
            counts.update(gorush.tally(self._context.shard(app)))
        reply = {
            "version": __version__,
            "busy_workers": len(self._context.pool),
            **{name: counts[name] for name in _TASKS},
            **{
                theirs: {f"push_{end}": counts[f"{ours}.{end}"] for end in ("success", "error")}
                for ours, theirs in PLATFORM_NAMES.items()
            },
        }
        response.data = msgspec.json.encode(reply)

    def _show_version(self, _: falcon.Request, response: falcon.Response) -> None:
        response.data = msgspec.json.encode({"source": "geventpush", "version": __version__})


def _feedback(orders: Sequence[Order]) -> Iterator[Feedback]:
    for order in orders:
        for failure in order.failures:
            yield Feedback(failure, order.relay.notif_id, order.relay.text)


def _report_on(orders: Sequence[Order]) -> GorushReport:
    report = GorushReport()
    for order in orders:
        report.tally["submitted_tasks"] += 1
        report.tally["success_tasks" if order.devices else "failure_tasks"] += 1
        report.tally["total_count"] += order.counts
        if order.platform and order.failures:
            report.tally[f"{order.platform}.error"] += len(order.failures)
    if orders[0].relay.has_hook:
        report.feedback += islice(_feedback(orders), MAX_LOGS)
    return report

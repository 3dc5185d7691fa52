"""Serves gorush's routes: /api/push, /api/stat/app and /version."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import islice

import falcon
import msgspec

from geventpush import __version__
from geventpush.documents import Table
from geventpush.errors import UnreachableError
from geventpush.model.gorush import Feedback, GorushReport
from geventpush.store import gorush
from geventpush.web.context import WebContext
from geventpush.web.gorush.failures import PLATFORM_NAMES, log_entry
from geventpush.web.gorush.items import read_items
from geventpush.web.gorush.sync_mode import ReceiptWatcher
from geventpush.web.gorush.translate import Delivery, translate_item
from geventpush.web.problems import Problem, RefusalError
from geventpush.web.routing import Responder, context_of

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
    """Format an error as gorush does.

    Clients match gorush's one vague message for a bad body, so the real cause goes in `detail`.
    """
    body = {"code": refusal.status, "message": refusal.detail}
    if refusal.detail.startswith(_MISSING):
        body |= {"message": _MISSING, "detail": refusal.detail.removeprefix(_MISSING).strip()}
    return msgspec.json.encode(body)


class Gateway:
    def __init__(self, context: WebContext) -> None:
        self._context = context
        self._receipts = ReceiptWatcher(context)

    def responders(self) -> Iterator[tuple[str, str, Responder]]:
        yield "POST", "/api/push", self._push
        yield "GET", "/api/stat/app", self._show_counters
        yield "GET", "/version", self._show_version

    def stop_waiting(self) -> None:
        self._receipts.stop()

    def _push(self, request: falcon.Request, response: falcon.Response) -> None:
        context, settings = context_of(request), self._context.http.gorush
        with context.bodies.read(request) as body:
            deliveries = context.pace.compute(len(body), partial(_translate, context, body))
            waiting = self._receipts.watching(deliveries, settings.sync_timeout)
            with waiting if settings.sync else nullcontext():
                self._store(deliveries)
        logs = [log_entry(each, settings) for each in islice(_feedback(deliveries), MAX_LOGS)]
        counts = sum(delivery.counts for delivery in deliveries)
        reply: Table = {"counts": counts, "logs": logs, "success": "ok"}
        if omitted := sum(len(delivery.failures) for delivery in deliveries) - len(logs):
            reply["logs_omitted"] = omitted
        if settings.sync and (pending := sum(delivery.devices for delivery in deliveries)):
            reply["pending"] = pending
        response.data = msgspec.json.encode(reply)

    def _store(self, deliveries: Sequence[Delivery]) -> None:
        """Queue the deliveries, app by app.

        An error status must mean that the whole request is safe to send again. So once one app's
        are stored, an error for the next becomes failures in the reply.
        """
        by_app = defaultdict(list)
        for delivery in deliveries:
            if not delivery.is_dry:
                by_app[delivery.app].append(delivery)
        for number, (app, own) in enumerate(by_app.items()):
            try:
                self._context.batcher.add(
                    self._context.shard(app),
                    [entry for delivery in own for entry in delivery.entries],
                    sum(delivery.devices for delivery in own),
                    self._context.http.max_backlog,
                    _report_on(own),
                )
            except UnreachableError as error:
                if not number:
                    raise
                for delivery in own:
                    delivery.reject(str(error))

    def _show_counters(self, request: falcon.Request, response: falcon.Response) -> None:
        counts: Counter[str] = Counter()
        for app in context_of(request).settings.apps:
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


def _translate(context: WebContext, body: bytes) -> list[Delivery]:
    settings, allowed = context.http.gorush, context.settings
    name = settings.app and allowed.choose_app(settings.app)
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
    if name is None and len(allowed.apps) > 1:
        raise RefusalError(503, "There are several apps. Name one in `http.gorush.app`.")
    apps = [context.runtime.apps[each] for each in allowed.apps]
    app = context.runtime.apps[allowed.choose_app(name)]
    deliveries = [translate_item(item, apps, app, settings) for item in items]
    if any(target != "token" for each in deliveries for target, _ in each.addresses):
        context.caller.check_broadcast("a topic or a condition")
    return deliveries


def _feedback(deliveries: Sequence[Delivery]) -> Iterator[Feedback]:
    for delivery in deliveries:
        for failure in delivery.failures:
            yield Feedback(failure, delivery.meta.notif_id, delivery.meta.text)


def _report_on(deliveries: Sequence[Delivery]) -> GorushReport:
    report = GorushReport()
    for delivery in deliveries:
        report.tally["submitted_tasks"] += 1
        report.tally["success_tasks" if delivery.devices else "failure_tasks"] += 1
        report.tally["total_count"] += delivery.counts
        if delivery.platform and delivery.failures:
            report.tally[f"{delivery.platform}.error"] += len(delivery.failures)
    if deliveries[0].meta.has_hook:
        report.feedback += islice(_feedback(deliveries), MAX_LOGS)
    return report

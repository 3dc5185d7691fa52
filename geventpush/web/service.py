"""Builds the Falcon app from all routes, and starts and stops its servers with the daemon."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.resources import files
from typing import Any

import falcon
import gevent
import msgspec

from geventpush import open_files
from geventpush.web import metrics, openapi, problems
from geventpush.web.auth import access, roles
from geventpush.web.context import WebContext
from geventpush.web.event_service import EventService
from geventpush.web.gorush import gateway
from geventpush.web.gorush.feedback import FeedbackHook
from geventpush.web.problems import RefusalError
from geventpush.web.routing import Responder, add_routes, context_of
from geventpush.web.server import HttpServer
from geventpush.web.v1 import (
    campaigns,
    choices,
    control_all,
    drafts,
    events,
    pushes,
    results,
    run_details,
    sessions,
    users,
)

ROUTES = [
    *campaigns.ROUTES,
    *results.ROUTES,
    *run_details.ROUTES,
    *pushes.ROUTES,
    *users.ROUTES,
    *events.ROUTES,
    *sessions.ROUTES,
    *control_all.ROUTES,
    *drafts.ROUTES,
    *choices.ROUTES,
]
_FINISH_S = 3
_MEDIA_TYPES = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


class WebService:
    def __init__(self, context: WebContext, process: int | None, public: EventService) -> None:
        """With a `process` number, the daemon shares the port with others and has a second one."""
        self._context = context
        self._metrics = metrics.Metrics(context)
        self._gateway = gateway.Gateway(context)
        self._hook = FeedbackHook(context)
        app: Any = falcon.App(middleware=[self])
        app.req_options.keep_blank_qs_values = True  # Otherwise `?user=` would match everyone.
        app.add_error_handler([Exception, falcon.HTTPError], self._answer_error)
        add_routes(app, self._responders())
        self._open = partial(
            HttpServer,
            application=public.in_front_of(app, context.pace),
            pace=context.pace,
            max_connections=lambda: context.http.max_connections,
            files=(open_files.spare() - public.files) // (2 if process else 1),
        )
        address = context.http.address
        self._shared = address if process else None
        self._servers = [self._open(address.for_process(process or 0))]
        self.url = self.own_url = self._servers[0].url

    def listen(self) -> None:
        """Start answering on the daemon's own port, before Redis has been reached."""
        self._servers[0].start()

    def start(self) -> None:
        """Start serving in full, once Redis answers."""
        self._context.is_open = True
        # Joining the shared port earlier would take requests that other daemons could serve.
        if self._shared:
            self._servers.append(server := self._open(self._shared, is_shared=True))
            self.url = server.url
            server.start()
        self._hook.start()

    def reload(self) -> None:
        self._context.reload()

    def stop(self) -> None:
        self._gateway.stop_waiting()
        gevent.joinall([gevent.spawn(server.finish, _FINISH_S) for server in self._servers])
        self._hook.stop()
        self._context.counter.stop()
        self._context.link.close()

    def process_request(self, request: falcon.Request, _: falcon.Response) -> None:
        users.keep_id_escaped(request)
        request.context.web = self._context.for_caller(access.identify(request, self._context))

    def process_resource(
        self, request: falcon.Request, _: falcon.Response, resource: object, __: object
    ) -> None:
        context = context_of(request)
        if hasattr(resource, f"on_{request.method.lower()}"):  # Any other method gets 405.
            allowed = roles.roles_of(request.method, request.uri_template or "")
            access.check_role(context.caller, allowed)
        if context.caller.apps and (app := request.get_param("app")):
            context.settings.choose_app(app)

    def process_response(
        self, request: falcon.Request, response: falcon.Response, *_: object
    ) -> None:
        response.set_header("Cache-Control", "no-store")
        response.set_header("X-Content-Type-Options", "nosniff")
        if gateway.owns(request.path):
            gateway.set_headers(response)
        self._metrics.requests[request.uri_template or "", str(response.status_code)] += 1

    def _responders(self) -> Iterator[tuple[str, str, Responder]]:
        for route in ROUTES:
            yield route.method, route.template, route.serve
        yield from self._gateway.responders()
        yield "GET", "/healthz", self._check_health
        yield "GET", "/livez", _answer_ok
        yield "GET", "/readyz", partial(self._check_redis, any)
        yield "GET", "/metrics", self._show_metrics
        document = msgspec.json.encode(openapi.document(ROUTES))
        yield "GET", "/v1/openapi.json", partial(_serve_static, document, falcon.MEDIA_JSON)
        for file in (files(__package__) / "static").iterdir():
            kind = _MEDIA_TYPES.get(file.name.rpartition(".")[2], "text/html")
            path = "/" if file.name == "index.html" else f"/console/{file.name}"
            yield "GET", path, partial(_serve_static, file.read_bytes(), f"{kind}; charset=utf-8")

    def _check_redis(
        self,
        enough: Callable[[Iterator[bool]], bool],
        request: falcon.Request,
        response: falcon.Response,
    ) -> None:
        if not enough(map(self._context.has_redis, self._context.runtime.apps)):
            raise RefusalError(503, "Redis does not answer.")
        _answer_ok(request, response)

    def _check_health(self, request: falcon.Request, response: falcon.Response) -> None:
        self._check_redis(all, request, response)
        # The reply does not name the run, since this route needs no key.
        if self._context.reporter.stalled:
            raise RefusalError(503, "Work has stalled. Look for `stall` in the log.")

    def _show_metrics(self, request: falcon.Request, response: falcon.Response) -> None:
        response.data = self._metrics.render(context_of(request).caller.apps)
        response.content_type = metrics.MEDIA_TYPE

    def _answer_error(
        self, request: falcon.Request, response: falcon.Response, error: Exception, _: object
    ) -> None:
        problem = problems.explain(error, request, self._context.runtime.settings.path)
        response.status = problem.status
        response.set_headers(problem.headers)
        if isinstance(error, falcon.HTTPError | RefusalError):
            response.set_headers(error.headers or {})
        if problem.status == 401 and access.is_from_page(request):
            response.set_header("WWW-Authenticate", 'Bearer realm="geventpush"')
        if gateway.owns(request.path):
            response.data = gateway.error_body(problem)
        else:
            response.data, response.content_type = msgspec.json.encode(problem), problems.MEDIA_TYPE


def _answer_ok(_: falcon.Request, response: falcon.Response) -> None:
    response.data = b'{"status":"ok"}'


def _serve_static(
    content: bytes, media_type: str, _: falcon.Request, response: falcon.Response
) -> None:
    response.data, response.content_type = content, media_type
    response.set_header("Content-Security-Policy", _CONTENT_SECURITY_POLICY)

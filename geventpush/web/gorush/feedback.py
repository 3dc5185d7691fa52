"""Posts failures to the operator's feedback hook.

They wait in Redis, so a slow hook never delays sending, and are retried until the hook takes them.
"""

import ssl
from contextlib import suppress
from functools import partial

import gevent
import msgspec
from gevent.pool import Pool

from geventpush.engine.app_loop import AppLoop
from geventpush.engine.runtime import App
from geventpush.errors import InputError, UnreachableError, first_line
from geventpush.logs import Outage, log
from geventpush.settings.http import GorushSettings
from geventpush.store import gorush
from geventpush.store.gorush import Posting
from geventpush.transport.exchange import Reply
from geventpush.transport.poster import Poster
from geventpush.transport.proxy import DIRECT
from geventpush.transport.tls import Dialer
from geventpush.web.context import WebContext
from geventpush.web.gorush.failures import log_entry

_AT_ONCE = 8
_APPS_PER_ROUND = 3
_POLL_S = 0.25
_MARGIN_S = 2
_MAX_PAUSE_S = 30
_FINAL_STATUSES = (400, 409, 410, 413, 422)
"""With these, the hook refuses one entry for good, so it is dropped instead of retried."""


class FeedbackHook:
    def __init__(self, context: WebContext) -> None:
        self._context = context
        self._outage = Outage("feedback_hook")
        self._pause_s = _POLL_S
        self._posts = Pool(_AT_ONCE)
        self._loop = gevent.Greenlet(self._run)
        self._poster: tuple[GorushSettings, Poster] | None = None

    def start(self) -> None:
        self._loop.start()

    def stop(self) -> None:
        self._loop.kill(timeout=1)
        self._posts.kill(timeout=1)

    def _run(self) -> None:
        apps = AppLoop(self._context.runtime, "feedback", _APPS_PER_ROUND, work_keys=["feedback"])
        while True:
            if not (self._context.http.gorush.feedback_hook_url and apps.run(self._visit)):
                gevent.sleep(self._pause_s)

    def _visit(self, app: App) -> bool:
        """Post some of the app's failures. Return whether the hook took any."""
        with suppress(UnreachableError):
            return self._post_some(app.name, self._context.http.gorush)
        return False

    def _post_some(self, app: str, settings: GorushSettings) -> bool:
        shard, lease_ms = self._context.shard(app), settings.feedback_timeout.ms + _MARGIN_S * 1000
        if not (postings := gorush.claim_feedback(shard, _AT_ONCE, lease_ms)):
            return False
        answers = self._posts.map(partial(self._post, settings), postings)
        done = []
        for posting, answer in zip(postings, answers, strict=True):
            is_taken = isinstance(answer, int) and 200 <= answer < 300
            if is_taken or answer in _FINAL_STATUSES or posting.is_overdue:
                done.append(posting)
                if not is_taken:
                    log.warning("feedback.dropped", app=app, reason=_describe(answer))
        gorush.drop_feedback(shard, done)
        if done:
            self._outage.end()
            self._pause_s = _POLL_S
        else:
            self._outage.begin(_describe(answers[0]))
            self._pause_s = min(2 * self._pause_s, _MAX_PAUSE_S)
        return bool(done)

    def _post(self, settings: GorushSettings, posting: Posting) -> int | str:
        """Post one failure.

        Return the reply's status, or a sentence that says why there is none.
        """
        self._context.pace.take_turn()
        headers = {"Content-Type": "application/json; charset=utf-8"}
        for name, _, value in (line.partition(":") for line in settings.feedback_header):
            headers[name] = value.strip()
        body = msgspec.json.encode(log_entry(posting.feedback, settings))
        try:
            reply = self._poster_for(settings).post(settings.feedback_hook_url or "", body, headers)
        except InputError as error:
            return str(error)
        except ssl.SSLCertVerificationError:
            return "The hook's certificate is not trusted. See `feedback_ca_file`."
        except OSError as error:
            return f"Cannot reach `feedback_hook_url`: {first_line(error.strerror or error)}."
        return reply.status if isinstance(reply, Reply) else "The hook does not answer."

    def _poster_for(self, settings: GorushSettings) -> Poster:
        """Return the HTTP client, which is made again after the settings are reloaded."""
        if not self._poster or self._poster[0] is not settings:
            ca_file, resolve = settings.feedback_ca_file, self._context.runtime.settings.resolve
            dialer = Dialer(
                resolve(ca_file) if ca_file else None,
                DIRECT,
                timeout=settings.feedback_timeout,
                max_connections=_AT_ONCE,
            )
            self._poster = settings, Poster(dialer)
        return self._poster[1]


def _describe(answer: int | str) -> str:
    return f"The hook answers {answer}." if isinstance(answer, int) else answer

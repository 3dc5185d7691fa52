"""The daemon's role that chooses each test's winner when its time has come.

Every daemon does this. One that starts on a run postpones it for a lease's length, so the others
seldom repeat its work, and take over if it dies. Only the first declaration takes effect.
"""

from gevent.pool import Pool

from geventpush.engine.guard import surviving
from geventpush.engine.runtime import App, Runtime
from geventpush.errors import GeventpushError
from geventpush.logs import alert
from geventpush.operations.report import leader_of
from geventpush.operations.workspace import Workspace
from geventpush.store import progress, winners
from geventpush.store.shard import Shard

CHOOSE_EVERY_S = 0.5
_MOST_AT_ONCE = 4
_RETRY_MS = 5000


class WinnerChooser:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._pool = Pool(_MOST_AT_ONCE)
        self._busy: set[tuple[str, str]] = set()

    def choose_due(self, app: App) -> None:
        """Start each choice in the background, so that one slow goal holds up no other."""
        for run in winners.due(app.shard):
            if not self._pool.full() and (app.name, run) not in self._busy:
                winners.postpone(app.shard, run, self._runtime.sender.lease.ms)
                self._busy.add((app.name, run))
                self._pool.spawn(self._choose, app.shard, run)

    def stop(self) -> None:
        self._pool.kill(timeout=1)

    def _choose(self, shard: Shard, run: str) -> None:
        workspace = Workspace(self._runtime.settings, self._runtime.link)
        with surviving("winners", app=shard.app, run=run):
            try:
                if status := progress.status_of(shard, run):
                    winners.declare_winner(shard, run, *leader_of(workspace, status))
            except GeventpushError as error:
                alert("run.winner_delayed", app=shard.app, run=run, reason=str(error))
                winners.postpone(shard, run, _RETRY_MS, str(error))
        self._busy.discard((shard.app, run))

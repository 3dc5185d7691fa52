"""What every operation works with: the settings, Redis, and the look-up of runs by id."""

import os
import pwd
from dataclasses import dataclass, field

from msgspec.structs import replace

from geventpush.documents import suggest
from geventpush.errors import InputError, NotFoundError
from geventpush.model.history import Entry
from geventpush.model.run import FIRST_MARK, SCHEDULE_MARK, campaign_of
from geventpush.model.status import DaemonFacts, RunStatus
from geventpush.model.urgent import URGENT_RUN
from geventpush.settings import Settings
from geventpush.store import daemons, progress, runs
from geventpush.store.link import Link
from geventpush.store.shard import Shard

_MOST_SUGGESTED = 10


def system_user() -> str:
    """Name the user who runs this process and, under sudo, the one who called it."""
    try:
        name = pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # A container's user may have no name.
        name = f"uid {os.geteuid()}"
    caller = os.environ.get("SUDO_USER", name)
    return f"{caller[:100]} as {name}" if caller != name and caller.isprintable() else name


def in_several_apps(wanted: str, apps: list[str]) -> InputError:
    return InputError(
        f"Several apps have a campaign `{wanted}`: {', '.join(apps)}. Choose with --app or `app`.",
        "app",
    )


def _runs_of(shard: Shard, wanted: str) -> list[RunStatus]:
    if not wanted.endswith((FIRST_MARK, SCHEDULE_MARK)) or ":" in wanted:
        return progress.statuses(shard, runs.ids_of(shard, wanted))
    return [run for run in progress.statuses(shard, [campaign_of(wanted)]) if run.address == wanted]


@dataclass(frozen=True, slots=True)
class Workspace:
    settings: Settings
    link: Link
    who: str = field(default_factory=system_user)
    """Who acts: the name of a key, of a person, or of the system's user."""
    via: str = "command"
    """The way in: `command`, `http`, `client` or `backoffice`."""

    def entry(self, action: str, note: str | None = None) -> Entry:
        """Return the entry for the history, to give to the store with the change."""
        return Entry(who=self.who, via=self.via, action=action, note=note)

    def shard(self, app: str | None) -> Shard:
        shard = Shard(self.link, self.settings.choose_app(app))
        shard.check_format()
        return shard

    def shards(self, app: str | None) -> list[Shard]:
        return [self.shard(name) for name in ([app] if app else self.settings.apps)]

    def all_runs(self, app: str | None) -> list[RunStatus]:
        shards = self.shards(app)
        found = [run for shard in shards for run in progress.statuses(shard, runs.all_ids(shard))]
        return sorted(found, key=lambda status: status.created_ms)

    def find(self, wanted: str, app: str | None) -> list[RunStatus]:
        """Return the run with that id or address, or all runs of that campaign, oldest first.

        The list is never empty: if there is none, NotFoundError says why.
        """
        shards = self.shards(app)
        searched = shards if wanted.isprintable() else []
        found = (_runs_of(shard, wanted) for shard in searched)
        matches = [statuses for statuses in found if statuses]
        if len(matches) > 1:
            raise in_several_apps(wanted, [statuses[0].app for statuses in matches])
        if matches:
            return matches[0]
        if wanted == URGENT_RUN:
            raise NotFoundError("No daemon has taken an urgent push yet.")
        if any(runs.was_submitted(shard, wanted) for shard in searched):
            raise NotFoundError(f"`{wanted}` has ended, and its results are past their retention.")
        latest = [run for shard in shards for run in runs.all_ids(shard, _MOST_SUGGESTED)]
        hint = suggest(wanted, latest) if latest else "None has been submitted yet."
        raise NotFoundError(f"There is no campaign {wanted!r}. {hint}")

    def latest(self, wanted: str, app: str | None) -> RunStatus:
        found = self.find(wanted, app)
        return replace(found[-1], cron=found[0].cron)

    def latest_of(self, status: RunStatus) -> RunStatus:
        """Return a cron campaign's latest run if it has had one, and otherwise `status` itself."""
        if status.is_cron and status.cron and status.cron.last_run:
            run = progress.status_of(Shard(self.link, status.app), status.cron.last_run)
            return replace(run, cron=status.cron) if run else status
        return status

    def refresh(self, status: RunStatus) -> RunStatus:
        """Read the run's status again. Raise NotFoundError if Redis no longer has it."""
        if fresh := progress.status_of(Shard(self.link, status.app), status.id):
            return replace(fresh, cron=fresh.cron or status.cron)
        if not runs.was_submitted(Shard(self.link, status.app), campaign_of(status.id)):
            raise NotFoundError(
                f"Redis has lost `{status.id}`, of which some or all may have gone out, and it is"
                " not started again. The daemons' logs show how far it came."
            )
        # This raises an error that says why it is gone.
        return self.find(status.id, status.app)[-1]

    def daemons(self, app: str | None) -> list[DaemonFacts]:
        found = {each.name: each for shard in self.shards(app) for each in daemons.alive(shard)}
        return [found[name] for name in sorted(found)]

    def has_daemon(self, app: str) -> bool:
        return bool(daemons.alive(Shard(self.link, app)))

"""Backs up the private Redis, and restores it with everything paused."""

from pathlib import Path

from geventpush.errors import InputError
from geventpush.model.status import RunStatus
from geventpush.operations.control_all import pause_apps
from geventpush.operations.workspace import Workspace
from geventpush.settings import Settings
from geventpush.store import apps, progress, runs, snapshots
from geventpush.store.embedded import EmbeddedRedis


def back_up(settings: Settings, target: Path) -> None:
    _need_private_redis(settings)
    embedded = EmbeddedRedis(settings.data_dir)
    with embedded.joined(as_daemon=False), embedded.linked() as link:
        snapshots.save(embedded, link, target)


def restore(settings: Settings, source: Path) -> list[RunStatus]:
    """Replace all that is stored with the backup, and return its runs that have work left.

    They may have been sent or cancelled since, so nothing goes out until `resume --all`.
    """
    _need_private_redis(settings)
    with snapshots.restoring(settings.data_dir, source) as link:
        workspace = Workspace(settings, link)
        shards = workspace.shards(None) + apps.unconfigured(link, settings.apps)
        for shard in shards:  # The daemons that the backup lists as alive have all stopped.
            shard.command("unlink", shard.keys.daemons, shard.keys.daemon_facts)
        pause_apps(workspace, shards, urgent_too=True)
        found = [run for each in shards for run in progress.statuses(each, runs.open_ids(each))]
        return [run for run in found if run.pending or not run.is_urgent]


def _need_private_redis(settings: Settings) -> None:
    if settings.redis:
        raise InputError(
            "This works on the private Redis, and the settings name your own. Use `redis-cli --rdb`"
            ' instead, as the manual\'s page "Backups and upgrades" describes.'
        )

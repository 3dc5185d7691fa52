"""Reads who did what to a campaign, from its first draft on."""

from geventpush.model.history import Entry
from geventpush.model.run import campaign_of
from geventpush.operations.workspace import Workspace, in_several_apps
from geventpush.settings.checks import NAME
from geventpush.store import history


def history_of(workspace: Workspace, wanted: str, app: str | None) -> list[Entry]:
    """Return the entries of the campaign that the run or the draft belongs to, oldest first."""
    campaign = campaign_of(wanted)
    shards = workspace.shards(app) if NAME.fullmatch(campaign) else []
    by_app = {shard.app: list(history.entries(shard, campaign)) for shard in shards}
    apps = [name for name, entries in by_app.items() if entries]
    if len(apps) > 1:
        raise in_several_apps(campaign, apps)
    if not apps:
        workspace.find(wanted, app)  # This raises unless an older release submitted the campaign.
    return by_app[apps[0]] if apps else []

"""Lists retired tokens, for the operator to delete from their database, and revives them."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from geventpush.model.devices import Cell, DeadToken
from geventpush.model.run import campaign_of
from geventpush.model.timestamps import iso
from geventpush.operations.results import digests_of
from geventpush.operations.workspace import Workspace
from geventpush.store import dead_tokens

_AT_ONCE = 5000


class RetiredToken(Struct):
    """A token that a provider called gone. `stored_token` is how the audience spelled it."""

    app: str
    id: Cell
    user_id: Cell
    platform: str
    token: str
    reason: str
    dead_since: str
    run: str
    stored_token: str = ""


def retired(workspace: Workspace, app: str | None, since_ms: int = 0) -> Iterator[RetiredToken]:
    """Yield the tokens that were retired at `since_ms` or later, by app and earliest first."""
    for shard in workspace.shards(app):
        after = (since_ms, b"")
        while found := dead_tokens.oldest_after(shard, *after, _AT_ONCE):
            yield from (as_row(shard.app, dead) for *_, dead in found if dead)
            after = found[-1][:2]


def as_row(app: str, dead: DeadToken) -> RetiredToken:
    since, stored = iso(dead.dead_since_ms), dead.spelling or dead.token
    return RetiredToken(
        app, dead.id, dead.user_id, dead.platform, dead.token, dead.reason, since, dead.run, stored
    )


def revive_tokens(workspace: Workspace, app: str | None, tokens: Iterable[str]) -> int:
    digests = [digest for token in tokens for digest in digests_of(token)]
    return sum(dead_tokens.revive(shard, digests) for shard in workspace.shards(app))


def revive_all(workspace: Workspace, app: str | None, run: str | None) -> int:
    """Revive the tokens that a run or a campaign recorded, or with None all. Return how many."""
    revived = 0
    for shard in workspace.shards(app):
        found = dead_tokens.scan(shard)
        digests = [
            digest for digest, dead in found if run in (None, dead.run, campaign_of(dead.run))
        ]
        revived += dead_tokens.revive(shard, digests)
    return revived

"""Counts an ended run's users. That reads its whole ledger, so it is done once, on demand."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from msgspec.structs import replace

from geventpush.model.cooperative import give_way
from geventpush.model.outcome import Outcome
from geventpush.model.status import RunStatus
from geventpush.model.users import UserCount
from geventpush.operations.workspace import Workspace
from geventpush.store import ledger, progress


def with_user_counts(
    workspace: Workspace,
    status: RunStatus,
    turn: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> RunStatus:
    """Return the status with its users, if the run has ended. Any counting waits for `turn`."""
    if status.users is not None or status.ended_ms is None or status.is_cron:
        return status
    shard = workspace.shard(status.app)
    with turn():
        # Another caller may have counted them during the wait.
        if (kept := progress.status_of(shard, status.id)) and kept.users is not None:
            return replace(status, users=kept.users, accepted_users=kept.accepted_users)
        accepted, others = UserCount(), UserCount()
        for entry in ledger.entries(shard, status.id):
            for ending in entry.endings:
                (accepted if ending.outcome is Outcome.ACCEPTED else others).add(ending.devices)
            give_way()
        accepted_users = int(accepted)
        users = accepted_users + others.count_not_in(accepted)
        if not progress.keep_user_counts(shard, status.id, users, accepted_users):
            return status
    return replace(status, users=users, accepted_users=accepted_users)

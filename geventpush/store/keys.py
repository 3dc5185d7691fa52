"""Every Redis key, with its type and its lifetime.

An app's keys share its name as a hash tag, so each script stays on one shard.
Only `results`, `push_list` and `rejected` are public.
Scripts name keys by these attributes, as `key.meta`.
"""

FORMAT = 1
"""The format of a new store, kept in `meta`. Every release reads it."""
GATED_FORMAT = 2
"""The format once a feature of model/features.py has been used. Version 0.2 refuses it."""


class RedisKeys:
    def __init__(self, app: str, run: str = "", provider: str = "") -> None:
        self._prefix = prefix = f"geventpush:{{{app}}}"

        self.meta = f"{prefix}:meta"
        """Hash of a few fields: format, epoch, some totals, and tokens by which a replay is
        recognised."""
        self.needs = f"{prefix}:needs"
        """Set of the few features that every daemon of the app must have. Kept for good, but
        for `pause_all`."""
        self.paused_all = f"{prefix}:paused_all"
        """Hash: who paused every campaign, since when, and whether urgent pushes wait too. Until
        `resume --all`."""
        self.absent = f"{prefix}:absent"
        """Never exists, and every script declares it. A Cluster then runs no script on a slot that
        is being moved, where one that emptied a key and filled it again would fail half way."""
        self.results = f"{prefix}:results"
        """Sorted set: a JSON member for each settled slice, by time. Bounded by age and count."""
        self.urgent_results = f"{prefix}:results:urgent"
        """Sorted set: the urgent members of `results`, which have their own limit of age and
        count."""
        self.push_list = f"{prefix}:push_list"
        """List of urgent pushes, as JSON, written by any program. Until a daemon takes them."""
        self.push_list_without_braces = f"geventpush:{app}:push_list"
        """Never read. `check` warns if a program has written this misspelling of `push_list`."""
        self.rejected = f"{prefix}:push_list:rejected"
        """List: the latest malformed pushes, with reasons. Capped, and expires."""
        self.intake = f"{prefix}:intake"
        """List: one batch taken from `push_list`. Until it is committed as jobs."""
        self.push_ids = f"{prefix}:push_ids"
        """Sorted set: the ids of urgent pushes, by when they may be used again (24 hours).
        Capped."""
        self.waiting = f"{prefix}:waiting"
        """Hash: a waiting push's id to the WaitingPush, as JSON. Until it is due and looked up, or
        cancelled, or expired: 60 days at most. Capped by count and by bytes."""
        self.waiting_keys = f"{prefix}:waiting:keys"
        """Hash: the digest of a waiting push's `key` to its id. As long as that push waits."""
        self.due_devices = f"{prefix}:waiting:devices"
        """Sorted set: the ids of waiting pushes that list their devices, by when to take them
        next. As long as they wait. The next five are alike, for the other kinds of push."""
        self.due_users = f"{prefix}:waiting:users"
        self.due_segment = f"{prefix}:waiting:segment"
        self.due_devices_keyed = f"{prefix}:waiting:devices:keyed"
        self.due_users_keyed = f"{prefix}:waiting:users:keyed"
        self.due_segment_keyed = f"{prefix}:waiting:segment:keyed"
        self.waiting_trouble = f"{prefix}:waiting:trouble"
        """String: the id of a due push, and why it cannot be looked up. Expires in seconds."""
        self.released_keys = f"{prefix}:released_keys"
        """Sorted set: the digests of the keys of pushes that no longer wait, by when they are
        forgotten (7 days). Capped."""
        self.receipts = f"{prefix}:receipts"
        """Stream: outcomes for the HTTP requests that wait for them. Two minutes' worth."""
        self.feedback = f"{prefix}:feedback"
        """Sorted set: failures for the feedback hook, by when to post them. Capped, and expires."""
        self.tally = f"{prefix}:tally"
        """Hash of a few fields: the counters of gorush's API."""
        self.daemons = f"{prefix}:daemons"
        """Sorted set: daemons, by when they stop counting as alive. Expires a minute after the
        last."""
        self.daemon_facts = f"{prefix}:daemons:facts"
        """Hash: each of those daemons to its DaemonFacts. Expires with `daemons`."""
        self.notices = f"{prefix}:notices"
        """List of changes of state that wait for a daemon to log them. Capped."""
        self.fingerprints = f"{prefix}:fingerprints"
        """Hash: run to its first and latest content hash, until a year after it is swept."""
        self.fingerprint_ends = f"{prefix}:fingerprints:ends"
        """Sorted set: swept runs, by when their fingerprints are dropped."""
        self.open_runs = f"{prefix}:runs:open"
        """Sorted set: runs that are not over, by creation."""
        self.ended_runs = f"{prefix}:runs:ended"
        """Sorted set: runs by their end. Bounded by age, and by count of runs and of devices."""
        self.runs_with_events = f"{prefix}:runs:events"
        """Sorted set: runs by how many events they have logged. Until swept."""
        self.feeds = f"{prefix}:feeds"
        """Sorted set: runs with rows to read, by when they are due or their feeder's lease ends."""
        self.winners_due = f"{prefix}:winners:due"
        """Sorted set: runs whose test is sent, by when to choose. Until chosen or ended."""
        self.lanes = f"{prefix}:lanes"
        """Sorted set: `provider/run` for each lane with jobs, by when a claim is worth trying."""
        self.lease_ends = f"{prefix}:leases:ends"
        """Sorted set: lease tokens by their end. Until settled or rescued."""
        self.leases = f"{prefix}:leases"
        """Hash: lease token to its Lease, as JSON. Until settled or rescued."""
        self.dead = f"{prefix}:dead"
        """Hash: token digest to a packed DeadToken. Until revived, or `dead_token_retention`."""
        self.dead_since = f"{prefix}:dead:since"
        """Sorted set: the same digests, by when they were retired."""

        self.opt_outs = f"{prefix}:opt_outs"
        """Sorted set: a user's digest, then any category, by when the opt-out ends. Capped."""
        self.erased = f"{prefix}:erased"
        """Hash: the digests of erased users and their tokens. Until opt-in; each has an opt-out."""

        self.drafts = f"{prefix}:drafts"
        """Sorted set: the drafts that are not approved, by when they expire. Capped."""
        self.closed_drafts = f"{prefix}:drafts:closed"
        """Sorted set: approved and deleted drafts, by when they expire. Erasure reads it."""
        self.draft = f"{prefix}:draft:{run.partition('@')[0]}"
        """Hash: the campaign's Draft and its counts. Expires 90 days after its last change, or 30
        after it is approved or deleted."""
        self.export = f"{prefix}:export"
        """Hash of a few fields: the export's limits, since when retention waits, and copies of its
        step and of its cursor for dead tokens. Until a minute after no running daemon has
        [export], or a year unused."""
        self.export_lease = f"{prefix}:export:lease"
        """String: the daemon that exports. Expires in seconds."""
        self.export_troubles = f"{prefix}:export:troubles"
        """Hash: each of the export's five tasks that fails, to the reason. Expires after a day."""
        self.export_erasures = f"{prefix}:export:erasures"
        """Hash: a name to an Erasure, as JSON. Until it is applied. Capped, and expires."""

        self.provider = f"{prefix}:provider:{provider}"
        """Hash: the rate, the ramp, a back-off and a quota's wait. Expires a day after use."""
        self.tickets = f"{self.provider}:tickets"
        """Hash: a slice's lease token to its packed Tickets, and `bytes` to their size. Until their
        receipts are fetched, or for a day. Capped by bytes, and expires."""
        self.tickets_due = f"{self.provider}:tickets:due"
        """Sorted set: the same tokens, by when to ask for the receipts. Expires with `tickets`."""

        self.history = f"{prefix}:history:{run.partition('@')[0]}"
        """Hash: the history of the run's campaign; see lua/lib_history.lua. Capped. It is swept
        with the campaign's last run, and expires."""

        self.run = f"{prefix}:run:{run}"
        """Hash: the fields that docs/run-state.md lists. Until swept."""
        self.ledger = f"{self.run}:ledger"
        """List of packed LedgerEntry. Until swept; the urgent run's is trimmed instead."""
        self.timeline = f"{self.run}:timeline"
        """Hash: `time:outcome` to a count. Until swept; the urgent run keeps about an hour."""
        self.events = f"{self.run}:events"
        """List: pages of packed events, at most two for each device. Until swept."""
        self.events_seen = f"{self.run}:events:seen"
        """Hash: the first 2 bytes of a token's digest to the devices and kinds that `events` has,
        packed. A set would take five times the room. Until swept."""
        self.jobs = f"{self.run}:jobs"
        """Hash: number to a packed Job, and `number.left` to a count. Until all are settled."""
        self.lane = f"{self.run}:lane:{provider}"
        """Sorted set: `job:offset:count:crashes:expiry`, by due time. Until claimed."""
        self.canary_reserve = f"{self.lane}:after:canary"
        """Sorted set, like `lane`: the jobs outside a percentage canary. Until moved to `lane`."""
        self.winner_reserve = f"{self.lane}:after:winner"
        """Sorted set, like `lane`: the jobs that await the winner. Until moved to `lane`."""
        self.seen = f"{self.run}:seen"
        """Set of token digests. Until the feed ends."""
        self.unfiled = f"{self.run}:unfiled"
        """List: the last page's digests, packed in pieces. Until they are moved to `seen`."""
        self.staged = f"{self.run}:staged"
        """Hash: number to a packed Page of a CSV or a list. Until fed; with cron, until swept."""

    def queue(self, awaits: str | None) -> str:
        """The lane, or its reserve for the jobs that await the `canary` or the `winner`."""
        return {None: self.lane, "canary": self.canary_reserve, "winner": self.winner_reserve}[
            awaits
        ]

    def charges(self, category: str) -> str:
        """Hash: a user's digest to their recent charges; see caps.py. Swept, and expires."""
        return f"{self._prefix}:charges:{category}"

    def upload(self, token: str) -> str:
        """Hash of uploaded pages.

        It becomes `staged` if its campaign is created, or else expires.
        """
        return f"{self._prefix}:upload:{token}"

    def pushed(self, token: str) -> str:
        """String: marks a client's push as stored. Expires soon after its last possible retry."""
        return f"{self._prefix}:pushed:{token}"

    def sessions(self, key_name: str) -> str:
        """Sorted set: the sessions opened with an HTTP key, by their end. Capped, and expires."""
        return f"{self._prefix}:sessions:{key_name}"

    def credential(self, name: str) -> str:
        """String: a signed token that all daemons use. Expires after an hour."""
        return f"{self._prefix}:credential:{name}"

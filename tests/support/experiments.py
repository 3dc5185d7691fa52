"""A campaign with two variants, and what the sandbox's devices got of it."""

from tests.support.audiences import token_of

VARIANTS = {"a": {"message": {"body": "a"}}, "b": {"message": {"body": "b"}}}
"""Each variant's body is its name."""


def with_winner(after="4h"):
    winner = {"test": "30%", "after": after, "by": "opens"}
    return {"variants": VARIANTS, "control": "10%", "track": True, "winner": winner}


def rows_of(users, platforms=("apns", "fcm"), **columns):
    """Each user has a device on every platform."""
    pairs = enumerate(((user, name) for user in range(users) for name in platforms), 1)
    return [
        {"id": n, "user_id": user, "platform": name, "token": token_of(n, name), **columns}
        for n, (user, name) in pairs
    ]


def texts(sandbox, key="body"):
    """That part of the last push to each token."""
    shown = {
        push.token: push.payload["aps"]["alert"]
        if push.provider == "apns"
        else push.payload["message"]["notification"]
        for push in sandbox.pushes
    }
    return {token: text.get(key) for token, text in shown.items()}


def variants_sent(site, rows, run="sale"):
    """The variant that the results give for each accepted token."""
    tokens = {row["id"]: row["token"] for row in rows}
    return {tokens[r["id"]]: r["variant"] for r in site.results(run, "--outcome", "accepted")}

"""Where reports wait: receipts for a request that is still open, and feedback for the hook."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from geventpush.model.gorush import Feedback, GorushReport, Receipt
from geventpush.store.shard import Shard, new_token

MAX_FEEDBACK = 200_000
FEEDBACK_LIFE_MS = 86_400_000
_RECEIPTS_AT_ONCE = 100

_decode_receipts = msgspec.json.Decoder(list[Receipt]).decode
_decode_member = msgspec.json.Decoder(tuple[int, str, Feedback]).decode


class Posting(NamedTuple):
    member: bytes
    feedback: Feedback
    is_overdue: bool


def pack(report: GorushReport | None) -> dict[str, Any] | None:
    """What lua/lib_reports.lua takes."""
    if report is None:
        return None
    encode = msgspec.json.encode
    return {
        "tally": report.tally,
        "receipts": encode(report.receipts).decode() if report.receipts else "",
        "feedback": [f'"{new_token()}",{encode(each).decode()}' for each in report.feedback],
        "max_feedback": MAX_FEEDBACK,
        "feedback_life_ms": FEEDBACK_LIFE_MS,
    }


def tally(shard: Shard) -> dict[str, int]:
    counts = shard.command("hgetall", shard.keys.tally)
    return {name.decode(): int(count) for name, count in counts.items()}


def last_receipt(shard: Shard) -> bytes:
    """The place from which `receipts_after` gives only what is yet to come."""
    newest = shard.command("xrevrange", shard.keys.receipts, count=1)
    return bytes(newest[0][0]) if newest else b"0-0"


def receipts_after(shard: Shard, place: bytes) -> tuple[bytes, list[Receipt]]:
    entries = shard.command("xrange", shard.keys.receipts, b"(" + place, count=_RECEIPTS_AT_ONCE)
    receipts = [each for _, fields in entries for each in _decode_receipts(fields[b"receipts"])]
    return entries[-1][0] if entries else place, receipts


def claim_feedback(shard: Shard, most: int, again_after_ms: int) -> list[Posting]:
    """What is not dropped by then comes up again, for any daemon."""
    now_ms, members = shard.script("claim_feedback", {"most": most, "lease_ms": again_after_ms})
    postings = []
    for member in members:
        since_ms, _, feedback = _decode_member(member)
        postings.append(Posting(member, feedback, now_ms - since_ms > FEEDBACK_LIFE_MS))
    return postings


def drop_feedback(shard: Shard, postings: Sequence[Posting]) -> None:
    if postings:
        shard.command("zrem", shard.keys.feedback, *(p.member for p in postings))


def count_feedback(shard: Shard) -> int:
    return int(shard.command("zcard", shard.keys.feedback))

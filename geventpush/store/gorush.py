"""What the callers of gorush's API are told: counters, receipts, and feedback for their hook.

This is the engine's one seam to gorush. The scripts that record outcomes store a report with them.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from geventpush.model.devices import Ending, UrgentMessage
from geventpush.model.erasure import is_blank
from geventpush.model.gorush import Failure, Feedback, GorushReport, Receipt
from geventpush.model.outcome import Outcome
from geventpush.model.pages import FedPage
from geventpush.model.slices import Settlement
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


def report_on_page(page: FedPage) -> GorushReport | None:
    skipped = Counter(n for ending in page.endings for n in ending.devices.push_numbers)
    return _report(page.pushes, page.endings, skipped, ())


def report_on_slice(settlement: Settlement) -> GorushReport | None:
    if not (settlement.job and settlement.job.pushes):
        return None
    ended = Counter(settlement.job.devices.push_numbers)
    for requeue in settlement.requeues:
        ended.subtract(requeue.job.devices.push_numbers)
    return _report(settlement.job.pushes, settlement.endings, ended, settlement.suspects)


def _report(
    pushes: Mapping[int, UrgentMessage],
    endings: Iterable[Ending],
    ended: Counter[int],
    suspects: Container[str],
) -> GorushReport | None:
    """`ended` counts the devices of each push, since accepted ones no longer name their push."""
    if not (metas := {number: push.gorush for number, push in pushes.items() if push.gorush}):
        return None
    report, accepted_by = GorushReport(), None
    failures: dict[int, list[Failure]] = defaultdict(list)
    for ending in endings:
        if ending.outcome is Outcome.ACCEPTED:
            accepted_by = ending.platform
            continue
        platform, devices, reason = ending.platform or "", ending.devices, ending.reason or ""
        for at, (token, number) in enumerate(
            zip(devices.tokens, devices.push_numbers, strict=True)
        ):
            if meta := metas.get(number):
                given = meta.spellings.get(token, token)
                failures[number].append(
                    Failure(platform, given, ending.outcome, reason, meta.target, token in suspects)
                )
                report.tally[f"{platform}.error"] += 1
                if meta.has_hook and not is_blank(devices, at):
                    report.feedback.append(Feedback(failures[number][-1], meta.notif_id, meta.text))
    for number, meta in metas.items():
        if accepted := ended[number] - len(failures[number]):
            report.tally[f"{accepted_by}.success"] += accepted
        if meta.waiter and ended[number]:
            report.receipts.append(Receipt(meta.waiter, ended[number], failures[number]))
    return report


def pack(report: GorushReport | None) -> dict[str, Any] | None:
    """The report as lua/lib_reports.lua takes it."""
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
    """Lease feedback to post. What is not dropped within `again_after_ms` comes up again."""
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

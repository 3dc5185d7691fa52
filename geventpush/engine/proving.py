"""Tells wrong settings from bad tokens, and so opens or holds a lane.

See "Proving" in docs/run-state.md.
"""

from geventpush.engine.verdicts import REFUSED, SliceVerdicts
from geventpush.model.outcome import Action, Verdict
from geventpush.model.slices import LaneCounts

HOLD_AFTER_REFUSALS = 100
HOLD_AFTER_FAILED_PROBES = 4
REFUSALS_PER_ACCEPTANCE = 20
"""With more refusals than this, the few accepted devices are likely the developers' own phones."""


def counts_after(verdicts: SliceVerdicts) -> LaneCounts | None:
    """The lane's counts with this slice's replies added. None if the lane is open already."""
    if (before := verdicts.lease.proving) is None:
        return None
    return LaneCounts(
        before.accepted + verdicts.accepted,
        before.dead + verdicts.count(Action.DEAD),
        before.refused + verdicts.count(*REFUSED),
    )


def is_proof(counts: LaneCounts) -> bool:
    return bool(counts.accepted) and counts.refused <= counts.accepted * REFUSALS_PER_ACCEPTANCE


def is_near_hold(verdicts: SliceVerdicts) -> bool:
    """Whether this slice alone has over half the refusals that hold a lane."""
    return 2 * verdicts.count(*REFUSED) > HOLD_AFTER_REFUSALS


def are_settings_blamed(verdicts: SliceVerdicts) -> bool:
    """Whether nearly all devices got a reply that, if it is common, blames the settings."""
    return is_nearly_all(len(verdicts.positions_that_may(Action.HOLD)), verdicts.accepted)


def is_nearly_all(refused: int, accepted: int) -> bool:
    return refused >= HOLD_AFTER_REFUSALS and refused > accepted * REFUSALS_PER_ACCEPTANCE


def cause_of_hold(verdicts: SliceVerdicts, counts: LaneCounts | None) -> tuple[Verdict | None, str]:
    """The verdict that holds the lane, if one does, and any evidence to show a person."""
    # Mostly dead tokens mean an old audience, which is no fault of the settings.
    if counts and not is_proof(counts) and counts.refused > counts.dead:
        tried = counts.accepted + counts.dead + counts.refused
        if counts.refused >= HOLD_AFTER_REFUSALS and (refusal := verdicts.commonest(*REFUSED)):
            return refusal, f"{counts.refused} of the first {tried} were refused"
    if verdicts.lease.forced or verdicts.lease.is_urgent:
        return None, ""
    has_lasted = verdicts.lease.provider_failures >= HOLD_AFTER_FAILED_PROBES
    lasting = verdicts.commonest(Action.RETRY_THEN_HOLD) if has_lasted else None
    return verdicts.commonest(Action.HOLD) or lasting, ""

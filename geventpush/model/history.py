"""An entry of a campaign's history: who did what, and when."""

from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from geventpush.documents import Table
from geventpush.model.experiment import TREATMENT
from geventpush.model.run import Plan
from geventpush.model.schedule import Timing
from geventpush.model.sections import to_written
from geventpush.units import duration_text


class Entry(Struct, frozen=True, kw_only=True):
    """One change to a campaign or its draft.

    `via` is `command`, `http`, `client` or `backoffice`, or `daemon` for a winner that it chose.
    `run` is null for a change to the draft. `content` is the text of a new `revision`.
    """

    time: str = ""
    who: str
    via: str
    action: str
    run: str | None = None
    revision: int | None = None
    note: str | None = None
    content: Table | None = None

    def with_plan(self, plan: Plan) -> Self:
        """Each variant is kept with its whole message, as its users get it."""
        content: Table = {"message": to_written(plan.message)}
        if plan.experiment and list(plan.variants) != [TREATMENT]:
            content["message"] = plan.experiment.shared
            content["variants"] = {
                each.name: {"message": to_written(each.message)}
                for each in plan.experiment.variants
            }
        if plan.rate:
            content["rate"] = f"{plan.rate:.10g}/s"
        return replace(self, revision=plan.revision, content=content)

    def with_move(self, old: Timing | None, new: Timing) -> Self:
        notes = []
        if not old or old.words != new.words:
            notes.append(f"Moved from {old.words if old else 'sending at once'} to {new.words}.")
        if old and old.local and new.local and old.zone != new.zone:
            notes.append(f"Changed the fallback zone from {old.zone} to {new.zone}.")
        if old and old.grace_ms != new.grace_ms:
            before, after = duration_text(old.grace_ms), duration_text(new.grace_ms)
            notes.append(f"Changed the grace from {before} to {after}.")
        content = {**(self.content or {}), "schedule": new.written()}
        return replace(self, note=" ".join(notes), content=content)

    def with_draft(self, revision: int, campaign: Table) -> Self:
        """Of the audience only the segment's name is kept, since the rest may name users."""
        content = {key: value for key, value in campaign.items() if key != "audience"}
        if isinstance(audience := campaign.get("audience"), dict) and "segment" in audience:
            content["audience"] = {"segment": audience["segment"]}
        return replace(self, revision=revision, content=content)

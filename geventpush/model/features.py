"""Features that an older daemon would silently ignore, and which of them a plan uses.

To add one, name it in FEATURES. If a plan can use it, detect that in `needs_of`. If it binds every
run of an app, call `store.gate.require` before storing anything of it.
"""

from geventpush.model.message import Message
from geventpush.model.run import Plan
from geventpush.model.urgent import UrgentPush, is_for_people

PEOPLE = "people"
"""Opt-outs, categories, rechecks, and pushes by user or for later."""
TRACKING = "tracking"
EXPERIMENTS = "experiments"
"""Variants, a control group, a winner, a goal, and a canary that is a percentage."""
PAUSE_ALL = "pause_all"
"""Every campaign of an app is paused, also those that are submitted or resumed meanwhile."""
APPROVAL = "approval"
"""The pause of a run that outgrows the count that was approved."""
MORE_PROVIDERS = "more_providers"
"""The built-in providers that version 0.2 lacks. It would skip their devices."""
EXPORT = "export"
"""Retention waits for rows that are not exported, and an erasure reaches the export's tables."""
PUSH_TYPES = "push_types"
"""A message's `push_type` and `live_activity`, and broadcast channels."""
FEATURES = (
    "sections",
    PEOPLE,
    EXPORT,
    EXPERIMENTS,
    TRACKING,
    PAUSE_ALL,
    APPROVAL,
    MORE_PROVIDERS,
    PUSH_TYPES,
)
"""What this release honours. `sections` is a plug-in's own section of a message."""


def needs_of(plan: Plan) -> list[str]:
    """The features that a daemon must have to run the plan. An edit never takes one away."""
    needs = set(plan.needs).union(*map(needs_of_message, plan.variants.values()))
    if plan.category or plan.recheck:
        needs.add(PEOPLE)
    if plan.track:
        needs.add(TRACKING)
    if plan.experiment or plan.canary_share or plan.goal:
        needs.add(EXPERIMENTS)
    if plan.approval:
        needs.add(APPROVAL)
    return sorted(needs)


def needs_of_push(push: UrgentPush) -> set[str]:
    needs = needs_of_message(push.message)
    return needs | {PEOPLE} if is_for_people(push) else needs


def needs_of_message(message: Message) -> set[str]:
    needs = {"sections"} if message.plugin_sections else set()
    return needs | {PUSH_TYPES} if message.type else needs

"""Checks a campaign's goal before anything is sent, since afterwards it is too late to mend."""

from geventpush.audience.goal import open_goal
from geventpush.errors import InputError, blaming
from geventpush.model.experiment import Measure
from geventpush.model.run import Plan
from geventpush.settings import Settings


def check_goal(settings: Settings, plan: Plan) -> None:
    """Refuse a goal or a winner that could never be measured. This asks no database."""
    rule = plan.experiment and plan.experiment.winner
    if rule and rule.by is Measure.OPENS and not plan.track:
        raise InputError('`winner.by` is "opens", which needs `track = true`.', "winner.by")
    if rule and rule.by is Measure.GOAL and not plan.goal:
        raise InputError(
            'The winner is chosen by the goal, and there is none. Add `goal = "NAME"`, or set'
            ' `winner.by` to "opens" and `track = true`.',
            "winner.by",
        )
    if plan.goal:
        settings.goal(plan.goal.name)
        if plan.columns and "user_id" not in plan.columns:
            raise InputError(
                "A `goal` finds its users by `user_id`, and the audience has no such column."
                " Add it.",
                "goal",
            )


def try_goal(settings: Settings, app: str, plan: Plan) -> list[str]:
    """Run the goal's SQL for a few rows, and return warnings."""
    if not plan.goal:
        return []
    with blaming("goal"), open_goal(settings, plan.goal.name, app) as query:
        warnings = query.warnings()
    if plan.goal.within_ms >= settings.sender.retention.ms:
        warnings.append(
            "The results, and the report with them, will be gone before `goal.within` is over."
            " Raise `sender.retention`."
        )
    return warnings

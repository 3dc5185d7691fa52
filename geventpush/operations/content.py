"""Writes a run's plan out as a campaign again, to copy it or to edit it."""

from geventpush.documents import Table
from geventpush.errors import NotFoundError
from geventpush.model.campaign import OnDoubt
from geventpush.model.experiment import TREATMENT, Experiment
from geventpush.model.message import pruned
from geventpush.model.run import Plan, campaign_of
from geventpush.model.sections import to_written
from geventpush.operations.workspace import Workspace
from geventpush.settings import Settings
from geventpush.store import runs
from geventpush.units import Rate, Share, duration_text


def content_of(workspace: Workspace, wanted: str, app: str | None) -> Table:
    """The campaign as it is now. It has an `audience` only if a segment has that very query."""
    run = workspace.latest(wanted, app)
    shard, name = workspace.shard(run.app), campaign_of(run.id)
    if not (latest := runs.plan_of(shard, run.id)):
        raise NotFoundError("The messages of urgent pushes are not kept.")
    # A retry has lost its audience and canary, and an occurrence its cron.
    plan = runs.plan_of(shard, name) or latest
    text = plan if run.cron else latest
    return pruned(
        {
            "id": name,
            "app": run.app,
            "audience": _audience(workspace.settings, plan),
            **(
                _experiment(text.experiment)
                if text.experiment
                else {"message": to_written(text.message)}
            ),
            "schedule": plan.timing and plan.timing.written(),
            "category": plan.category,
            "rate": text.rate and Rate(text.rate).text,
            "canary": Share(plan.canary_share).text if plan.canary_share else plan.canary,
            "expires_after": plan.fixed_parts.get("expires_after")
            and duration_text(plan.expires_after_ms),
            "on_doubt": plan.on_doubt.value if plan.on_doubt is OnDoubt.SKIP else None,
            "goal": plan.goal
            and {"name": plan.goal.name, "within": duration_text(plan.goal.within_ms)},
            "track": plan.track or None,
        }
    )


def _audience(settings: Settings, plan: Plan) -> Table | None:
    if not (query := plan.query):
        return None
    for name in settings.segments:
        segment = settings.segment(name)
        # A draft cannot name a database, so a segment without one fits only if there is no other.
        databases = [segment.database] if segment.database else settings.databases
        if segment.sql == query.sql and databases == [query.database]:
            given = {"params": query.params, "platform": plan.default_platform}
            return {"segment": name, **pruned(given)}
    return None


def _experiment(experiment: Experiment) -> Table:
    rule = experiment.winner
    return {
        "message": experiment.shared,
        "variants": {
            each.name: {"message": each.own} | ({} if each.weight == 1 else {"weight": each.weight})
            for each in experiment.variants
            if each.name != TREATMENT
        },
        "control": Share(experiment.control).text if experiment.control else None,
        "winner": rule
        and {
            "test": Share(rule.test).text,
            "after": duration_text(rule.after_ms),
            "by": rule.by.value,
        },
    }

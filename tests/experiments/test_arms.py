"""How users are shared out. The hash has no random part, so none of this can be flaky."""

import math
import uuid
from collections import Counter

import pytest

from geventpush.model.campaign import parse_campaign
from geventpush.model.devices import Devices, Page
from geventpush.model.run import Plan, seed_of
from geventpush.pipeline.arms import assign
from geventpush.pipeline.feed import feed_page
from geventpush.pipeline.look_ups import LookUps
from geventpush.providers import token_cleaners
from geventpush.settings import Settings
from tests.support.audiences import token_of

USERS = 40_000
HALVES = {"a": {"message": {"body": "A"}}, "b": {"message": {"body": "B"}}}


def plan_of(id="sale", **keys):
    raw = {"id": id, "audience": {"devices": []}, "message": {"title": "Sale"}, **keys}
    campaign = parse_campaign(raw, "the test")
    shares = {"experiment": campaign.experiment(), "canary_share": campaign.canary_share}
    return Plan(campaign.message, id, ["apns"], 1000, seed=seed_of(id), **shares)


def groups_of(users, plan):
    devices = Devices(list(range(len(users))), list(users), tokens=["token"] * len(users))
    found = {row: group for group, part in assign(devices, plan) for row in part.ids}
    return [found[row] for row in devices.ids]


def assert_shares(labels, shares):
    """Each count is within four standard deviations."""
    counts = Counter(labels)
    assert counts.keys() == shares.keys()
    for label, share in shares.items():
        expected = counts.total() * share
        assert abs(counts[label] - expected) < 4 * math.sqrt(expected * (1 - share)), label


@pytest.mark.parametrize(
    "name",
    [int, lambda n: 1024 * n, "user{}@example.com".format, lambda n: str(uuid.UUID(int=n))],
    ids=["serial", "strided", "text", "uuid"],
)
@pytest.mark.parametrize("ids", [("sale-1", "sale-2"), ("a", "b")])
def test_two_campaigns_are_independent(name, ids):
    users = list(map(name, range(USERS)))
    first, second = (
        [g.variant for g in groups_of(users, plan_of(id, variants=HALVES))] for id in ids
    )
    quarters = {(one, other): 1 / 4 for one in "ab" for other in "ab"}
    assert_shares(zip(first, second, strict=True), quarters)
    assert_shares(zip(first[::2], first[1::2], strict=True), quarters)  # and so are neighbours


def test_weights_control_test_and_canary_each_get_their_share_of_the_whole():
    variants = HALVES | {"a": {"weight": 3}}
    winner = {"test": "40%", "after": "1h"}
    plan = plan_of(variants=variants, control="10 %", canary="4%", winner=winner)
    assert plan.experiment.arms == pytest.approx({"a": 0.3, "b": 0.1, "control": 0.1})
    assert_shares(
        groups_of(range(USERS), plan),
        {
            ("control", False, None): 0.1,
            ("a", False, None): 0.03,
            ("a", False, "canary"): 0.27,
            ("b", False, None): 0.01,
            ("b", False, "canary"): 0.09,
            (None, True, "winner"): 0.5,
        },
    )


def test_an_arm_depends_on_neither_the_canary_nor_any_spelling():
    def arms(users, **keys):
        return [g.variant for g in groups_of(users, plan_of(control="20%", **keys))]

    usual = arms(range(1000), variants=HALVES)
    assert arms(range(1000), variants=HALVES, canary="30%") == usual
    assert arms([f" {n}" for n in range(1000)], variants=dict(reversed(HALVES.items()))) == usual
    # Runs under way and cron campaigns rely on these staying the same in every release.
    assert "".join(arm[0] for arm in usual[:24]) == "abbbbbbbcaaccccbcaacbcbb"


def test_jobs_have_one_variant_and_take_turns_and_skipped_rows_keep_their_arm(site):
    plan = plan_of(variants=HALVES, control="10%")
    tokens = [token_of(n, "apns") for n in range(900)]
    columns = {
        "id": list(range(1200)),
        "user_id": [n % 300 for n in range(1200)],
        "token": [*tokens, *tokens[:150], *["not a token"] * 150],
        "platform": ["apns"] * 1100 + ["pager"] * 100,
    }
    cleaners = token_cleaners(Settings(site.config), "shop", ["apns"])
    fed = feed_page(Page(columns), plan, cleaners, LookUps(), 0, 250)
    order = [queued.job.variant for queued in fed.jobs]
    assert order == ["a", "b", "a", "b"]
    parts = [*(queued.job for queued in fed.jobs), *fed.endings]
    assert len({(user, part.variant) for part in parts for user in part.devices.user_ids}) == 300
    assert sum(len(part.devices) for part in parts) == 1200
    # A later row with the token of someone in the control group must count as a duplicate.
    assert len(fed.digests) == 8 * 900

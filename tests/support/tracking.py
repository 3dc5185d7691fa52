"""A tracked campaign as its phones see it."""

import re

SECRET = "the-tracking-secret-of-the-tests"
TRACKING = f'[tracking]\nsecret = "{SECRET}"\n'


def reference_in(push):
    """Huawei has the data as JSON inside JSON."""
    (reference,) = set(re.findall(rb'"gp_ref\\?": ?\\?"([0-9a-f]{64})\\?"', push.body))
    return reference.decode()


def events_of(pushes, event="opened"):
    return [{"ref": reference_in(push), "event": event} for push in pushes]

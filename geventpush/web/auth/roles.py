"""The one table of which role may call which route."""

from geventpush.settings.team import Role

ADMINS = frozenset({Role.ADMIN})
APPROVERS = ADMINS | {Role.APPROVER}
AUTHORS = APPROVERS | {Role.AUTHOR}
READERS = AUTHORS | {Role.VIEWER}
PUSHERS = ADMINS | {Role.PUSHER}
ANY_ROLE = frozenset(Role)
PUBLIC: frozenset[Role] = frozenset()
"""The route needs no key."""

CONSOLE_FILES = "/console/"

ACCESS = {
    "GET /": PUBLIC,
    f"GET {CONSOLE_FILES}": PUBLIC,
    "GET /healthz": PUBLIC,
    "GET /livez": PUBLIC,
    "GET /readyz": PUBLIC,
    "GET /metrics": READERS,
    "GET /v1/openapi.json": ANY_ROLE,
    "GET /v1/daemons": READERS,
    # Sessions
    "POST /v1/session": PUBLIC,
    "GET /v1/session": READERS,
    "DELETE /v1/session": PUBLIC,
    # Campaigns. Submitting and editing send text that nobody has approved, so only admins may.
    "POST /v1/campaigns": ADMINS,
    "PATCH /v1/campaigns/{id}": ADMINS,
    "GET /v1/campaigns": READERS,
    "GET /v1/campaigns/{id}": READERS,
    "GET /v1/campaigns/{id}/timeline": READERS,
    "GET /v1/campaigns/{id}/report": READERS,
    "GET /v1/campaigns/{id}/message": READERS,
    "GET /v1/campaigns/{id}/variants": READERS,
    "GET /v1/campaigns/{id}/advice": READERS,
    "GET /v1/campaigns/{id}/history": READERS,
    "POST /v1/campaigns/{id}/pause": AUTHORS,
    "POST /v1/campaigns/{id}/resume": APPROVERS,
    "POST /v1/campaigns/{id}/cancel": APPROVERS,
    "POST /v1/campaigns/{id}/retry": APPROVERS,
    "POST /v1/campaigns/{id}/winner": APPROVERS,
    "GET /v1/pause-all": READERS,
    "POST /v1/pause-all": AUTHORS,
    "POST /v1/resume-all": APPROVERS,
    "POST /v1/resume-held": APPROVERS,
    # Drafts
    "GET /v1/segments": READERS,
    "GET /v1/choices": READERS,
    "GET /v1/campaigns/{id}/content": READERS,
    "GET /v1/drafts": READERS,
    "GET /v1/drafts/{id}": READERS,
    "PUT /v1/drafts/{id}": AUTHORS,
    "DELETE /v1/drafts/{id}": AUTHORS,
    "POST /v1/drafts/{id}/preview": AUTHORS,
    "POST /v1/drafts/{id}/test": AUTHORS,
    "POST /v1/drafts/{id}/approve": APPROVERS,
    "POST /v1/drafts/{id}/reject": APPROVERS,
    # Results and dead tokens
    "GET /v1/results": READERS,
    "GET /v1/dead-tokens": READERS,
    "POST /v1/dead-tokens/revive": ADMINS,
    # Urgent pushes
    "POST /v1/pushes": PUSHERS,
    "GET /v1/pushes/{key}": READERS,
    "DELETE /v1/pushes/{key}": PUSHERS,
    # Users
    "PUT /v1/users/{id}/opt-out": PUSHERS,
    "DELETE /v1/users/{id}/opt-out": PUSHERS,
    "GET /v1/users/{id}": READERS,
    "DELETE /v1/users/{id}": ADMINS,
    # Events. /e needs no key, and is answered before any route is looked up.
    "POST /v1/events": PUSHERS,
    # gorush's API
    "POST /api/push": PUSHERS,
    "GET /api/stat/app": READERS,
    "GET /version": ANY_ROLE,
}


def row_of(method: str, template: str) -> str:
    """Return the name that a route has in ACCESS, from its template as Falcon has it."""
    path = CONSOLE_FILES if template.startswith(CONSOLE_FILES) else template
    return f"{'GET' if method == 'HEAD' else method} {path.replace('{id:path}', '{key}')}"


def roles_of(method: str, template: str) -> frozenset[Role]:
    """Return who may call the route. One that the table lacks is for admins alone."""
    return ACCESS.get(row_of(method, template), ADMINS)


def in_words(roles: frozenset[Role]) -> str:
    """Return, for example, "`author`, `approver` or `admin`"."""
    *others, last = (f"`{role}`" for role in Role if role in roles)
    return f"{', '.join(others)} or {last}" if others else last

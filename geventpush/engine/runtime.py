"""The live objects that the settings describe: apps with their providers, and databases.

A reload replaces them all at once.
"""

import time
from dataclasses import dataclass

from geventpush.audience.recheck import Rechecker
from geventpush.audience.users import UserDevices, read_users_query
from geventpush.engine.meters import Meters
from geventpush.engine.push_checks import PushChecker
from geventpush.logs import Outage
from geventpush.model.categories import Categories, read_categories
from geventpush.model.cooperative import give_way
from geventpush.model.references import Sign, sign_for
from geventpush.providers import (
    TokenCleaners,
    installed,
    open_provider,
    provider_types,
    token_cleaners,
)
from geventpush.providers.base import Provider
from geventpush.settings import Settings
from geventpush.sql.connecting import open_database
from geventpush.sql.database import Database
from geventpush.store import daemons
from geventpush.store.link import Link
from geventpush.store.shard import Shard

NOT_CONFIGURED = "NotConfigured"
_OTHERS_KNOWN_FOR_S = 1


@dataclass(frozen=True, slots=True)
class App:
    name: str
    shard: Shard
    providers: dict[str, Provider]
    token_cleaners: TokenCleaners
    meters: Meters
    categories: Categories
    recheckers: dict[str, Rechecker]
    """By the name of their database. All apps share them."""
    users: UserDevices | None
    """The reader of `users.sql`, if the settings have that. All apps share it."""
    push_checker: PushChecker
    sign: Sign | None


class Runtime:
    def __init__(self, link: Link, settings: Settings) -> None:
        self.link = link
        self.apps: dict[str, App] = {}
        self.databases: dict[str, Database] = {}
        self._database_outages: dict[str, Outage] = {}
        self._worked_at: dict[str, float] = {}
        self._elsewhere: dict[str, tuple[float, set[str]]] = {}
        self.load(settings)

    def load(self, settings: Settings) -> None:
        """Replace the apps and databases, without connecting to anything.

        If the settings are bad, this raises InputError and changes nothing.
        """
        sender, categories = settings.sender, read_categories(settings)
        databases = {name: open_database(settings, name) for name in settings.databases}
        query = read_users_query(settings)
        users = UserDevices(databases[query.database], query.sql) if query else None
        recheckers = {
            name: Rechecker(each, self.database_outage(name)) for name, each in databases.items()
        }
        apps = {}
        for name in settings.apps:
            give_way()  # Reading an app's keys takes a while, and a reload must not stop sending.
            shard = Shard(self.link, name)
            meters = self.apps[name].meters if name in self.apps else Meters()
            providers = {
                kind.name: open_provider(
                    kind, settings, name, shard.share_credential, meters.traffic[kind.name]
                )
                for kind in provider_types(settings, name)
            }
            cleaners = token_cleaners(settings, name, providers)
            checker = PushChecker(settings, name)
            apps[name] = App(
                name,
                shard,
                providers,
                cleaners,
                meters,
                categories,
                recheckers,
                users,
                checker,
                sign_for(settings, name),
            )
        self.close()
        self.settings, self.sender, self.apps, self.databases = settings, sender, apps, databases

    def note_work(self, app: App) -> None:
        self._worked_at[app.name] = time.monotonic()

    def apps_with_work_within(self, seconds: float) -> set[str]:
        long_ago = time.monotonic() - seconds
        return {name for name, at in self._worked_at.items() if at > long_ago}

    def providers_elsewhere(self, app: App) -> set[str]:
        """The providers that other live daemons have for the app, and that are installed here."""
        asked_at, found = self._elsewhere.get(app.name, (0, set()))
        if time.monotonic() > asked_at + _OTHERS_KNOWN_FOR_S:
            others = [each for each in daemons.alive(app.shard) if each.name != daemons.own_name()]
            found = {name for each in others for name in each.providers if name in installed()}
            self._elsewhere[app.name] = time.monotonic(), found
        return found

    def database_outage(self, name: str) -> Outage:
        return self._database_outages.setdefault(name, Outage("database", database=name))

    def close(self) -> None:
        """Close the providers and databases. What is in flight finishes on its connection."""
        for app in self.apps.values():
            for provider in app.providers.values():
                provider.close()
        for database in self.databases.values():
            database.close()

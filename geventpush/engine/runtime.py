"""What the settings make: apps with their providers, and databases. A reload swaps them whole."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from geventpush.audience.connecting import open_database
from geventpush.audience.database import Database
from geventpush.engine.guard import unless_down
from geventpush.engine.meters import Meters
from geventpush.logs import Outage
from geventpush.providers import CleanToken, open_provider, provider_types, token_rules
from geventpush.providers.base import Provider
from geventpush.settings import Settings
from geventpush.store.link import Link
from geventpush.store.shard import Shard

NOT_CONFIGURED = "NotConfigured"


@dataclass(frozen=True, slots=True)
class App:
    name: str
    shard: Shard
    providers: dict[str, Provider]
    token_rules: dict[str, CleanToken]
    meters: Meters


class Runtime:
    def __init__(self, link: Link, settings: Settings) -> None:
        self.link = link
        self.apps: dict[str, App] = {}
        self.databases: dict[str, Database] = {}
        self._database_outages: dict[str, Outage] = {}
        self.load(settings)

    def load(self, settings: Settings) -> None:
        """Raises InputError and changes nothing if the settings are bad. Makes no connection."""
        sender = settings.sender
        apps = {}
        for name in settings.apps:
            shard = Shard(self.link, name)
            meters = self.apps[name].meters if name in self.apps else Meters()
            providers = {
                kind.name: open_provider(
                    kind, settings, name, shard.share_credential, meters.traffic[kind.name]
                )
                for kind in provider_types(settings, name)
            }
            apps[name] = App(name, shard, providers, token_rules(settings, name, providers), meters)
        databases = {name: open_database(settings, name) for name in settings.databases}
        self.close()
        self.settings, self.sender, self.apps, self.databases = settings, sender, apps, databases

    def for_each_app(self, work: Callable[[App], object]) -> None:
        for app in list(self.apps.values()):
            unless_down(app.shard, partial(work, app))

    def database_outage(self, name: str) -> Outage:
        return self._database_outages.setdefault(name, Outage("database", database=name))

    def close(self) -> None:
        """What is in flight finishes on the old connections."""
        for app in self.apps.values():
            for provider in app.providers.values():
                provider.close()
        for database in self.databases.values():
            database.close()

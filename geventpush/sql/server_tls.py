"""Turns the TLS options of a database's URL into driver arguments. Required TLS is verified."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

import certifi

from geventpush.errors import first_line
from geventpush.sql import url_options
from geventpush.urls import as_flag, plain_name

Mode = Literal["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]
"""The TLS modes, by PostgreSQL's names, from the laxest to the strictest."""

_MODES: dict[str, Mode] = {
    **dict.fromkeys(["disable", "disabled"], "disable"),
    "allow": "allow",
    **dict.fromkeys(["prefer", "preferred"], "prefer"),
    **dict.fromkeys(["require", "required", "strict", '{"rejectunauthorized":true}'], "require"),
    "amazon rds": "require",
    "verifyca": "verify-ca",
    **dict.fromkeys(["verifyfull", "verifyidentity"], "verify-full"),
}
_UNVERIFIED = (
    "noverify",
    "skipverify",
    "trust",
    "acceptinvalidcerts",
    '{"rejectunauthorized":false}',
)


class OptionError(ValueError):
    """A bad option in the URL. The message names it and the remedy, and quotes no value."""


@dataclass(slots=True)
class Tls:
    """What the URL and the settings ask of TLS."""

    mode: Mode | None = None
    """With None the driver decides: it uses TLS, unverified, if the server offers it."""
    checks_name: bool = True
    unverified_by: str | None = None
    """The name of the option that asks not to verify, if there is one."""
    files: dict[str, str] = field(default_factory=dict, repr=False)
    """Paths and similar values, keyed by their kind in `url_options.TLS`, such as "ca"."""
    names: dict[str, str] = field(default_factory=dict)
    """For each key of `files`, the option as the user spelled it, for errors."""

    def ask_for(self, mode: Mode) -> None:
        """Set the mode, unless another option has asked for a stricter one."""
        self.mode = max(mode, self.mode or mode, key=get_args(Mode).index)

    def use(self, kind: str, name: str, value: str) -> None:
        self.files[kind], self.names[kind] = value, name

    def read_option(self, kind: str, name: str, value: str) -> None:
        flag, word = as_flag(value), plain_name(value).replace(": ", ":")
        match kind:
            case "mode" if word in _UNVERIFIED:
                self.ask_for("require")
                self.unverified_by = name
            case "mode" if word in _MODES:
                self.ask_for(_MODES[word])
            case "ca" if value == "system":
                self.ask_for("verify-full")
            case "ca" | "ca_folder" | "cert" | "key" | "key_password" | "ciphers":
                self.use(kind, name, value)
            case _ if flag is None:
                raise OptionError(f"`{name}` has an unknown value. Write `sslmode=require`.")
            case "mode" | "require" | "verify" if flag:
                self.ask_for("require")
            case "mode" | "disabled" if flag == (kind == "disabled"):
                self.ask_for("disable")
            case "verify" | "trust" if flag == (kind == "trust"):
                self.unverified_by = name
            case "verify_name" if flag:
                self.ask_for("verify-full")
            case "verify_name":
                self.checks_name = False

    @property
    def is_required(self) -> bool:
        return self.mode in ("require", "verify-ca", "verify-full")

    def for_pymysql(self) -> dict[str, Any]:
        if not self.is_required:
            return {"ssl_disabled": self.mode == "disable"}
        return {"ssl": self._context()}

    def for_psycopg(self) -> dict[str, Any]:
        names = {"ca": "sslrootcert", "cert": "sslcert", "key": "sslkey"}
        names |= {"key_password": "sslpassword"}
        given = {names[key]: value for key, value in self.files.items() if key in names}
        if self.is_required:
            self._context()  # This raises an error that names a file which cannot be used.
            # psycopg's own OpenSSL does not know where this system keeps its CAs.
            public_cas = ssl.get_default_verify_paths().cafile or certifi.where()
            given.setdefault("sslrootcert", public_cas)
        return given | ({"sslmode": self.mode} if self.mode else {})

    def _context(self) -> ssl.SSLContext:
        files, using = self.files, "ca" if "ca" in self.files else "ca_folder"
        try:
            context = ssl.create_default_context(
                cafile=files.get("ca"), capath=files.get("ca_folder")
            )
            if using not in files:
                context.load_verify_locations(certifi.where())  # some Pythons see no system store
            if (using := "ciphers") in files:
                context.set_ciphers(files[using])
            if (using := "cert") in files and "key" in files:
                context.load_cert_chain(files["cert"], files["key"], files.get("key_password", ""))
            elif using in files and _holds_a_key(files[using]):
                context.load_cert_chain(files["cert"], password=files.get("key_password", ""))
        except (OSError, ValueError) as error:
            raise OptionError(
                f"`{self.names.get(using)}` cannot be used: {first_line(error)}. Certificates and"
                " keys must be readable PEM files."
            ) from None
        context.check_hostname = self.mode == "verify-full"
        # MySQL's own certificates fail the strict checks.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return context


def read_tls(dialect: str, options: list[tuple[str, str]], ca_file: Path | None) -> Tls:
    tls, given = Tls(), dict(options)
    for name, value in given.items():
        if kind := url_options.TLS.get(plain_name(name)):
            tls.read_option(kind, name, value)
    may_be_prisma = dialect == "mysql" or "sslaccept" in given
    if may_be_prisma and tls.files.keys() == {"cert"} and not _holds_a_key(tls.files["cert"]):
        # In Prisma's URLs, `sslcert` names the CA's certificate.
        tls.use("ca", tls.names["cert"], tls.files.pop("cert"))
    if tls.files and tls.mode is None:
        tls.ask_for("require")
    if ca_file:
        tls.use("ca", "ca_file", str(ca_file))
        tls.ask_for("require")
    elif tls.unverified_by and tls.is_required:
        raise OptionError(
            f"`{tls.unverified_by}` asks for TLS that is not verified, and TLS always is. Write"
            " `sslmode=require` instead, and name a private CA's certificate in `ca_file`."
        )
    elif dialect == "postgresql":
        if "ca" not in tls.files and (usual := _libpq_ca()):
            tls.use("ca", "sslrootcert", usual)
        tls.checks_name = False  # to libpq, `require` with a CA of one's own is `verify-ca`
    if tls.mode in ("require", "verify-ca"):
        # Under the public CAs the name is always checked, since anyone can get a certificate.
        has_own_ca = "ca" in tls.files or "ca_folder" in tls.files
        skips_name = has_own_ca and (tls.mode == "verify-ca" or not tls.checks_name)
        tls.mode = "verify-ca" if skips_name else "verify-full"
    return tls


def _libpq_ca() -> str | None:
    """Return the CA file that libpq trusts when a URL names none, if it exists."""
    path = os.environ.get("PGSSLROOTCERT") or os.path.expanduser("~/.postgresql/root.crt")  # noqa: PTH111 (Path's can raise)
    return path if os.path.lexists(path) else None


def _holds_a_key(path: str) -> bool:
    try:
        with Path(path).open("rb") as file:
            return b"PRIVATE KEY" in file.read(2**20)
    except (OSError, ValueError):
        return False

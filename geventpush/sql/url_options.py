"""The options of a database's URL, as hosts and other drivers spell them.

Names are looked up in their plain form: in lower case, without dashes and underscores.
"""

from geventpush.urls import plain_name


def _by_plain_name(names: str) -> dict[str, str]:
    return {plain_name(name): name for name in names.split()}


IGNORED = _by_plain_name(
    # Rails, Heroku and Symfony
    "reconnect pool checkout_timeout reaping_frequency idle_timeout timeout encoding charset"
    " prepared_statements advisory_locks min_messages serverVersion"
    # Prisma, Supabase and Node's drivers
    " pgbouncer connection_limit pool_timeout socket_timeout statement_cache_size supa workaround"
    " max_connection_lifetime max_idle_connection_lifetime uselibpqcompat multipleStatements"
    " waitForConnections queueLimit supportBigNumbers bigNumberStrings statusColor"
    # JDBC and Go
    " autoReconnect useUnicode characterEncoding allowPublicKeyRetrieval connectTimeout"
    " loginTimeout tcpKeepAlive rewriteBatchedStatements reWriteBatchedInserts prepareThreshold"
    " cachePrepStmts useServerPrepStmts allowMultiQueries zeroDateTimeBehavior enabledTLSProtocols"
    " tlsVersions useLegacyDatetimeCode createDatabaseIfNotExist parseTime interpolateParams"
    " multiStatements pool_max_conns pool_min_conns compress read_timeout write_timeout"
).keys()
"""Options that tune another program's pool or driver, and change no row that we read."""

TIME_ZONES = _by_plain_name("serverTimezone connectionTimeZone timezone loc").keys()
"""Options that say how another driver reads times. Only UTC agrees with how we read them."""

TLS = {
    **dict.fromkeys(["sslmode", "ssl", "tls", "usessl", "sslaccept"], "mode"),
    "requiressl": "require",
    "ssldisabled": "disabled",
    **dict.fromkeys(["sslverifycert", "verifyservercertificate"], "verify"),
    **dict.fromkeys(["sslverifyservercert", "rejectunauthorized"], "verify"),
    "trustservercertificate": "trust",
    **dict.fromkeys(["sslverifyidentity", "sslcheckhostname"], "verify_name"),
    **dict.fromkeys(["sslca", "sslrootcert", "serversslcert"], "ca"),
    "sslcapath": "ca_folder",
    "sslcert": "cert",
    "sslkey": "key",
    **dict.fromkeys(["sslpassword", "sslkeypassword"], "key_password"),
    "sslcipher": "ciphers",
}
"""The options about TLS, each with the kind of setting that it stands for."""

SEARCH_PATH = _by_plain_name("schema currentSchema search_path schema_search_path").keys()

_LOGIN = {"user": "user", "username": "user", "password": "password", "passwd": "password"}
_SOCKET = ("socket", "socketpath", "unixsocket", "unixsock")

FOR_DRIVER = {
    "mysql": {
        **_LOGIN,
        **dict.fromkeys(_SOCKET, "unix_socket"),
        "db": "database",
        **_by_plain_name(
            "host port database charset collation sql_mode init_command read_default_file"
            " read_default_group client_flag autocommit local_infile max_allowed_packet"
            " bind_address binary_prefix program_name"
        ),
    },
    "postgresql": {
        **_LOGIN,
        **dict.fromkeys(_SOCKET, "host"),
        "targetservertype": "target_session_attrs",
        **_by_plain_name(
            "host hostaddr port dbname service passfile channel_binding client_encoding options"
            " application_name fallback_application_name keepalives keepalives_idle"
            " keepalives_interval keepalives_count tcp_user_timeout sslnegotiation sslcompression"
            " sslcertmode sslcrl sslcrldir sslsni requirepeer require_auth min_protocol_version"
            " max_protocol_version ssl_min_protocol_version ssl_max_protocol_version gssencmode"
            " krbsrvname gsslib gssdelegation target_session_attrs load_balance_hosts"
            " scram_client_key scram_server_key oauth_issuer oauth_client_id oauth_client_secret"
            " oauth_scope sslkeylogfile autocommit"
        ),
    },
}
"""By dialect, the options that are passed on, each with the driver's own name for it."""


def known(dialect: str) -> set[str]:
    return {*IGNORED, *TIME_ZONES, *TLS, *SEARCH_PATH, *FOR_DRIVER[dialect]}

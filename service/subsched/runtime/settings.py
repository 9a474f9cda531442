"""How to reach Kafka, Redis and the HTTP API: an address, and the rest from SUBSCHED_* variables.

No secret is shown by a repr or an error. An address that cannot be parsed may hold one, so it is never quoted.
"""

import ipaddress
import os
import re
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from subsched.model.errors import InvalidInput

Environment = Mapping[str, str]
Host = tuple[str, int]

SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")  # those with a password
OAUTHBEARER = "OAUTHBEARER"
OAUTH = "SUBSCHED_KAFKA_OAUTH"
CODECS = ("none", "gzip", "snappy", "lz4", "zstd")
TOPIC_ROLES = ("events", "decisions", "dead-letters", "history", "leader")
MAX_RETENTION_DAYS = 36_500

_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")  # what Kafka allows in a topic's name
_HOST = re.compile(
    r"(?:\[(?P<ipv6>[0-9A-Fa-f:]+:[0-9A-Fa-f]*)\]|(?P<name>(?:[\w-]{1,63}(?:\.|(?=:)|$))+))(?::(?P<port>\d{1,5}))?",
    re.ASCII,
)
_REDIS_URL = re.compile(
    r"redis(?P<tls>s)?(?P<sentinel>\+sentinel)?://(?:(?P<username>[^:@]*)(?::(?P<password>.*))?@)?(?P<place>"
    r"(?P<hosts>[^/@]+)(?(sentinel)/(?P<service>[\w.-]+))(?:/(?P<database>\d{0,9}))?)",
    re.ASCII,
)


def read_secret(name: str, environment: Environment = os.environ) -> str | None:
    """The variable's value, or else the content of the file that `<name>_FILE` names, less its final line break."""
    value, path = environment.get(name), environment.get(f"{name}_FILE")
    if value and path:
        raise InvalidInput(f"{name} and {name}_FILE are both set: keep one")
    if not path:
        return value or None
    try:
        secret = Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise InvalidInput(f"{name}_FILE: cannot read the file: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{name}_FILE: the file is not UTF-8 text") from None
    if not secret:
        raise InvalidInput(f"{name}_FILE: the file is empty")
    return secret


def read_token(given: str | None = None) -> str | None:
    """The HTTP API's bearer token. Of several in a file, the first is the newest."""
    token = (given or (read_secret("SUBSCHED_TOKEN") or "").strip().partition("\n")[0]).strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise InvalidInput(f"{'token' if given else 'SUBSCHED_TOKEN'}: may hold only visible ASCII characters")
    return token or None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_name(what: str, name: str) -> str:
    if not _NAME.fullmatch(name):
        raise InvalidInput(f"{what} must be 1 to 249 letters, digits, '.', '_' or '-', not {name!r}")
    return name


@dataclass(frozen=True)
class Login:
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    @classmethod
    def load(cls, prefix: str, environment: Environment) -> Self:
        return cls(environment.get(f"{prefix}_USERNAME") or None, read_secret(f"{prefix}_PASSWORD", environment))


@dataclass(frozen=True)
class Tls:
    """The server's certificate and name are always checked: against `ca_file`, or else the system's authorities."""

    ca_file: str | None
    cert_file: str | None
    key_file: str | None
    key_password: str | None = field(repr=False)

    @classmethod
    def load(cls, prefix: str, environment: Environment, *, enabled: bool, how_to_enable: str) -> Self | None:
        names = [f"{prefix}_{part}_FILE" for part in ("CA", "CERT", "KEY")]
        ca_file, cert_file, key_file = (environment.get(name) or None for name in names)
        given = [name for name in names if environment.get(name)]
        if not enabled:
            if given:
                raise InvalidInput(f"{given[0]} is set, but TLS is off: {how_to_enable}")
            return None
        if key_file and not cert_file:
            raise InvalidInput(f"{prefix}_KEY_FILE needs {prefix}_CERT_FILE")
        for name in given:
            if not os.access(environment[name], os.R_OK):
                raise InvalidInput(f"{name}: cannot read the file")
        tls = cls(ca_file, cert_file, key_file, read_secret(f"{prefix}_KEY_PASSWORD", environment))
        try:
            tls.context()
        except OSError as error:
            raise InvalidInput(
                f"{', '.join(given)}: expected PEM files, a key that fits its certificate and, if the key is "
                f"encrypted, its {prefix}_KEY_PASSWORD ({error})"
            ) from None
        return tls

    def context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.ca_file)
        if self.cert_file:
            context.load_cert_chain(self.cert_file, self.key_file, self.key_password or "")  # None would prompt
        return context


@dataclass(frozen=True)
class OAuth:
    """Where the tokens for OAUTHBEARER come from: a file, or else an endpoint."""

    token_file: str | None
    token_url: str | None = field(repr=False)
    client: Login
    scope: str | None
    ca_file: str | None
    extensions: Mapping[str, str]

    @classmethod
    def load(cls, environment: Environment, *, enabled: bool) -> Self | None:
        given = {name: value for name, value in environment.items() if name.startswith(f"{OAUTH}_") and value}
        if not enabled:
            if given:
                raise InvalidInput(f"{min(given)} needs SUBSCHED_KAFKA_SASL_MECHANISM={OAUTHBEARER}")
            return None
        token_file, url = given.get(f"{OAUTH}_TOKEN_FILE"), given.get(f"{OAUTH}_TOKEN_URL")
        client = Login(given.get(f"{OAUTH}_CLIENT_ID"), read_secret(f"{OAUTH}_CLIENT_SECRET", environment))
        if {bool(value) for value in (url, client.username, client.password)} != {not token_file}:
            raise InvalidInput(
                f"{OAUTHBEARER} needs either {OAUTH}_TOKEN_FILE, or {OAUTH}_TOKEN_URL, _CLIENT_ID and _CLIENT_SECRET"
            )
        if url and not _keeps_secrets(url):
            raise InvalidInput(f"{OAUTH}_TOKEN_URL must be an https:// address with no login, or http:// on loopback")
        if ca_file := given.get(f"{OAUTH}_CA_FILE"):
            Tls.load(OAUTH, {f"{OAUTH}_CA_FILE": ca_file}, enabled=True, how_to_enable="")
        pairs = [pair.strip() for pair in given.get(f"{OAUTH}_EXTENSIONS", "").split(",") if pair.strip()]
        if not all(re.fullmatch(r"(?!auth=)[A-Za-z]+=[ -~]+", pair) for pair in pairs):
            raise InvalidInput(f"{OAUTH}_EXTENSIONS must be NAME=VALUE, or several with commas between")
        extensions = dict(pair.split("=", 1) for pair in pairs)
        return cls(token_file, url, client, given.get(f"{OAUTH}_SCOPE"), ca_file, extensions)


@dataclass(frozen=True)
class KafkaSettings:
    address: str
    hosts: Sequence[Host]
    tls: Tls | None
    sasl_mechanism: str | None
    login: Login
    compression: str | None
    replication_factor: int | None  # of the topics that are created
    history_retention_days: float  # likewise
    group: str
    topic_template_by_role: Mapping[str, str]
    oauth: OAuth | None = None

    @classmethod
    def load(cls, address: str, environment: Environment = os.environ) -> Self:
        hosts = _parse_hosts(address, default_port=9092)
        if hosts is None:
            raise InvalidInput("the Kafka address must be HOST:PORT, or several with commas between, and no scheme")
        login = Login.load("SUBSCHED_KAFKA", environment)
        mechanism = _choose("SUBSCHED_KAFKA_SASL_MECHANISM", (*SASL_MECHANISMS, OAUTHBEARER), environment)
        if mechanism == OAUTHBEARER:
            if login != Login():
                raise InvalidInput(f"{OAUTHBEARER} takes no SUBSCHED_KAFKA_USERNAME or _PASSWORD")
        elif len({value is None for value in (mechanism, login.username, login.password)}) > 1:
            raise InvalidInput("SUBSCHED_KAFKA_SASL_MECHANISM, _USERNAME and _PASSWORD go together: set all or none")
        secure = _choose("SUBSCHED_KAFKA_TLS", ("true", "false", "1", "0"), environment) in ("true", "1")
        compression = _choose("SUBSCHED_KAFKA_COMPRESSION", CODECS, environment)
        copies = _choose("SUBSCHED_KAFKA_REPLICATION_FACTOR", tuple("123456789"), environment)
        return cls(
            address=address.strip(),
            hosts=hosts,
            tls=Tls.load("SUBSCHED_KAFKA", environment, enabled=secure, how_to_enable="set SUBSCHED_KAFKA_TLS=true"),
            sasl_mechanism=mechanism,
            login=login,
            compression=None if compression == "none" else compression,
            replication_factor=int(copies) if copies else None,
            history_retention_days=_read_days("SUBSCHED_HISTORY_RETENTION_DAYS", 7, environment),
            group=_read_name("SUBSCHED_KAFKA_GROUP", environment),
            topic_template_by_role={
                role: environment.get(_topic_variable(role)) or f"subsched.{{fleet}}.{role}" for role in TOPIC_ROLES
            },
            oauth=OAuth.load(environment, enabled=mechanism == OAUTHBEARER),
        )

    def topics(self, fleet: str) -> dict[str, str]:
        """The fleet's topic for each role."""
        check_name("a fleet's name", fleet)
        return {
            role: check_name(f"the topic from {_topic_variable(role)}", template.replace("{fleet}", fleet))
            for role, template in self.topic_template_by_role.items()
        }


@dataclass(frozen=True)
class RedisSettings:
    address: str  # the URL without its login
    hosts: Sequence[Host]  # the server, or else the sentinels
    sentinel_service: str | None
    database: int
    tls: Tls | None
    login: Login
    sentinel_login: Login
    key_prefix: str

    @classmethod
    def load(cls, url: str, environment: Environment = os.environ) -> Self:
        parts = _REDIS_URL.fullmatch(url.strip())
        hosts = parts and _parse_hosts(parts["hosts"], default_port=26379 if parts["sentinel"] else 6379)
        if not parts or not hosts or (len(hosts) > 1 and not parts["sentinel"]):
            raise InvalidInput(
                "the Redis address must be redis[s]://[USER:PASSWORD@]HOST[:PORT][/DB] "
                "or redis[s]+sentinel://[USER:PASSWORD@]HOST[:PORT],.../SERVICE[/DB]"
            )
        given = Login.load("SUBSCHED_REDIS", environment)
        return cls(
            address=f"{url.strip().partition('://')[0]}://{parts['place']}",
            hosts=hosts,
            sentinel_service=parts["service"],
            database=int(parts["database"] or 0),
            tls=Tls.load("SUBSCHED_REDIS", environment, enabled=bool(parts["tls"]), how_to_enable="use rediss://"),
            login=Login(
                given.username or unquote(parts["username"] or "") or None,
                given.password or unquote(parts["password"] or "") or None,
            ),
            sentinel_login=Login.load("SUBSCHED_REDIS_SENTINEL", environment),
            key_prefix=_read_name("SUBSCHED_REDIS_PREFIX", environment),
        )


def _keeps_secrets(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_whole = bool(parts.hostname) and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        return False
    return is_whole and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or "")))


def _topic_variable(role: str) -> str:
    return f"SUBSCHED_{role.upper().replace('-', '_')}_TOPIC"


def _read_name(variable: str, environment: Environment) -> str:
    return check_name(variable, environment.get(variable) or "subsched")


def _read_days(variable: str, default: float, environment: Environment) -> float:
    value = environment.get(variable) or str(default)
    if not re.fullmatch(r"[0-9]{1,5}(\.[0-9]{1,3})?", value) or not 0 < float(value) <= MAX_RETENTION_DAYS:
        raise InvalidInput(f"{variable} must be a number of days from 0.001 to {MAX_RETENTION_DAYS}, not {value!r}")
    return float(value)


def _choose(variable: str, choices: Sequence[str], environment: Environment) -> str | None:
    """The choice that the variable names, in any case; None if it is unset."""
    value = environment.get(variable)
    if not value:
        return None
    for choice in choices:
        if choice.lower() == value.lower():
            return choice
    raise InvalidInput(f"{variable} must be one of {', '.join(choices)}, not {value!r}")


def _parse_hosts(text: str, *, default_port: int) -> list[Host] | None:
    hosts = []
    for item in text.split(","):
        parts = _HOST.fullmatch(item.strip())
        if not parts or not 0 < (port := int(parts["port"] or default_port)) < 2**16:
            return None
        hosts.append((parts["ipv6"] or parts["name"], port))
    return hosts

"""The address that HTTP is served on."""

import socket
from typing import NamedTuple, Self

from subsched.model.errors import InvalidInput
from subsched.model.names import quoted

LOOPBACK = "127.0.0.1"
MAX_PORT = 65535


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """`HOST:PORT`. Without a host it is loopback, so that nothing is exposed by leaving something out."""
        host, _, port = text.rpartition(":")
        bracketed = host.startswith("[") and host.endswith("]")
        if not port.isdecimal() or int(port) > MAX_PORT or (":" in host and not bracketed) or "/" in host:
            raise InvalidInput(f"--http: {quoted(text)} is not HOST:PORT, [IPV6]:PORT, PORT or off")
        return cls(host.strip("[]") or LOOPBACK, int(port))

    @classmethod
    def of(cls, listener: socket.socket) -> Self:
        return cls(*listener.getsockname()[:2])

    @property
    def url(self) -> str:
        """Where others reach it."""
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    def listen(self) -> socket.socket:
        try:
            return socket.create_server(self, family=socket.AF_INET6 if ":" in self.host else socket.AF_INET)
        except OSError as error:
            raise OSError(f"--http: cannot listen on port {self.port} of {self.host}: {error.strerror}") from error

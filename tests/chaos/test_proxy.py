"""The proxy passes bytes both ways, and a cut holds them back or hangs up."""

import socket
from contextlib import ExitStack

import pytest

from chaos.proxy import Proxy
from infra.process import HOST, free_port


@pytest.fixture
def network():
    """A proxy, a way to connect through it, and the listener behind it."""
    port = free_port()
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server((HOST, 0)))
        listener.settimeout(30)
        proxy = stack.enter_context(Proxy({f"{HOST}:{port}": f"{HOST}:{listener.getsockname()[1]}"}))
        yield proxy, lambda: stack.enter_context(socket.create_connection((HOST, port), 30)), listener


def test_a_silent_cut_delivers_late_even_for_a_client_that_has_left(network):
    proxy, connect, listener = network
    client = connect()
    with listener.accept()[0] as server:
        with proxy.cut(silently=True):
            client.sendall(b"late")
            client.close()
            server.settimeout(0.1)
            with pytest.raises(TimeoutError):
                server.recv(9)
        server.settimeout(30)
        assert (server.recv(9), server.recv(9)) == (b"late", b"")


def test_any_other_cut_hangs_up_on_old_and_new_connections_until_it_ends(network):
    proxy, connect, listener = network
    old = connect()
    with listener.accept()[0] as server, proxy.cut(silently=False):
        assert (old.recv(9), connect().recv(9), server.recv(9)) == (b"", b"", b"")
    new = connect()
    with listener.accept()[0] as server:
        server.sendall(b"back")
        assert new.recv(9) == b"back"

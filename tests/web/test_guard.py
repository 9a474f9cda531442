"""The guard is tried in process: nothing here listens on, or connects to, any address."""

import httpx
import pytest
from starlette.responses import PlainTextResponse

from subsched.model.errors import InvalidInput
from subsched.runtime.settings import is_loopback
from subsched.web.address import Address
from subsched.web.guard import Access, guarded
from subsched.web.tokens import Tokens

pytestmark = pytest.mark.anyio

NO_TOKEN, TOKEN = Tokens({}), Tokens({"SUBSCHED_TOKEN": "s3cret"})
LOCAL = Access(on_loopback=True, tokens=NO_TOKEN)
LOCAL_WITH_TOKEN = Access(on_loopback=True, tokens=TOKEN)
EXPOSED = Access(on_loopback=False, tokens=NO_TOKEN)
EXPOSED_WITH_TOKEN = Access(on_loopback=False, tokens=TOKEN)
API = "/api/v1/subscriptions"


async def ask(access, path, method="GET", **headers):
    transport = httpx.ASGITransport(guarded(PlainTextResponse("let in"), access))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost:8080") as http:
        return await http.request(
            method, path, headers={key.replace("_", "-"): value for key, value in headers.items()}
        )


@pytest.mark.parametrize("access", [LOCAL, LOCAL_WITH_TOKEN, EXPOSED, EXPOSED_WITH_TOKEN])
@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics"])
async def test_health_and_metrics_need_no_token(access, path):
    assert (await ask(access, path)).text == "let in"


@pytest.mark.parametrize("path", ["/", API, "/openapi.json", "/static/main.js", "/metrics/x"])
async def test_off_loopback_with_no_token_set_the_rest_is_refused(path):
    reply = await ask(EXPOSED, path, authorization="Bearer ")

    assert reply.status_code == 403
    assert "SUBSCHED_TOKEN" in reply.json()["error"]


@pytest.mark.parametrize("access", [LOCAL_WITH_TOKEN, EXPOSED_WITH_TOKEN])
@pytest.mark.parametrize("path", ["/", API])
async def test_a_token_that_is_set_is_required(access, path):
    for wrong in (b"", b"Bearer", b"Bearer s3cre", b"Bearer s3crett", b"Basic s3cret", b"s3cret", b"Bearer \xe9"):
        reply = await ask(access, path, authorization=wrong)
        assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")

    assert (await ask(access, path, authorization="bearer s3cret", host="scheduler.example")).text == "let in"


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9000", "127.0.0.1:8080", "[::1]:8080", "[::1]"])
async def test_loopback_names_are_let_in(host):
    assert (await ask(LOCAL, API, host=host, origin=f"http://{host}")).text == "let in"


@pytest.mark.parametrize("host", ["other.example:8080", "localhost.example", "127.0.0.1.example", ""])
@pytest.mark.parametrize("path", [API, "/metrics"])
async def test_a_name_that_was_pointed_at_loopback_is_refused(host, path):
    assert (await ask(LOCAL, path, host=host)).status_code == 403


@pytest.mark.parametrize("origin", ["http://other.example", "http://localhost:9000", "null"])
@pytest.mark.parametrize("method", ["GET", "POST", "OPTIONS"])
async def test_another_sites_page_is_refused(origin, method):
    reply = await ask(LOCAL, API, method, origin=origin)

    assert reply.status_code == 403
    assert "access-control-allow-origin" not in reply.headers


async def test_another_site_may_link_to_the_dashboard_and_no_more():
    page = await ask(LOCAL, "/", sec_fetch_site="cross-site")

    assert page.text == "let in"
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert (await ask(LOCAL, API, sec_fetch_site="cross-site")).status_code == 403


@pytest.mark.parametrize(
    ("text", "address", "loopback"),
    [
        ("9000", ("127.0.0.1", 9000), True),
        (":0", ("127.0.0.1", 0), True),
        ("[::1]:80", ("::1", 80), True),
        ("0.0.0.0:8080", ("0.0.0.0", 8080), False),
        ("[::]:8080", ("::", 8080), False),
    ],
)
def test_addresses(text, address, loopback):
    assert Address.parse(text) == address
    assert is_loopback(address[0]) == loopback


@pytest.mark.parametrize("text", ["", "localhost", "localhost:65536", "localhost:-1", "::1", "http://localhost:80"])
def test_a_bad_address_is_refused(text):
    with pytest.raises(InvalidInput, match=r"--http: .* is not HOST:PORT"):
        Address.parse(text)

"""Roles, rotation, and the log of changes."""

import os
from hashlib import sha256

import httpx
import pytest
from structlog.testing import capture_logs

from subsched.model.errors import InvalidInput
from subsched.web import tokens as rotation
from subsched.web import whatif
from subsched.web.replies import reply
from subsched.web.tokens import MAX_BAD_READS, Tokens
from tests.web.world import cluster, running, subscription, until

pytestmark = pytest.mark.anyio
BOTH = {"SUBSCHED_TOKEN": "writer", "SUBSCHED_READ_ONLY_TOKEN": "viewer"}


def bearing(token):
    return {"authorization": f"Bearer {token}"} if token else {}


def fingerprint(token):
    return sha256(token.encode()).hexdigest()[:8]


def roles(tokens, *given):
    return [tokens.identify(f"Bearer {token}").role for token in given]


def from_file(path, content, variable="SUBSCHED_TOKEN_FILE"):
    path.write_bytes(content)
    return Tokens({variable: str(path)})


async def post(world, token, *events, path="/api/v1/events"):
    return await world.http.post(path, json={"events": events}, headers=bearing(token))


@pytest.fixture(scope="module")
async def guarded_world():
    async with running(tokens=Tokens(BOTH)) as world:
        yield world


@pytest.mark.parametrize(
    "content",
    [b"new\nold", b"new\nold\n", b"\xef\xbb\xbfnew\r\nold\r\n", b"\n new \n\t\nold\n\n", b"new\n\xef\xbb\xbfold"],
)
def test_each_line_of_a_file_is_a_token(tmp_path, content):
    tokens = from_file(tmp_path / "token", content)

    assert roles(tokens, "new", "old", "newold", "") == ["full", "full", "unknown", "none"]


@pytest.mark.parametrize("variable", ["SUBSCHED_TOKEN_FILE", "SUBSCHED_READ_ONLY_TOKEN_FILE"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b" \n", "empty"), (b"s3cret # old", "one token a line"), ("s3cret".encode("utf-16"), "UTF-8")],
)
def test_a_file_without_a_token_stops_the_start(tmp_path, variable, content, cause):
    with pytest.raises(InvalidInput, match=f"{variable}: .*{cause}") as refused:
        from_file(tmp_path / "token", content, variable)

    assert "s3cret" not in str(refused.value)


def test_one_token_cannot_have_both_roles(tmp_path):
    with pytest.raises(InvalidInput, match="the same token"):
        Tokens(dict.fromkeys(BOTH, "same"))

    (path := tmp_path / "token").write_text("writer")
    tokens = Tokens({"SUBSCHED_TOKEN_FILE": str(path), "SUBSCHED_READ_ONLY_TOKEN": "viewer"})
    path.write_text("viewer")
    tokens.reload()
    assert roles(tokens, "viewer", "writer") == ["read-only", "unknown"]


def test_a_file_that_is_gone_keeps_its_tokens_and_warns_once(tmp_path):
    tokens = from_file(path := tmp_path / "token", b"old")
    path.unlink()
    with capture_logs() as lines:
        for _ in range(2 * MAX_BAD_READS):
            tokens.reload()
        assert roles(tokens, "old") == ["full"]
        path.write_text("new")
        tokens.reload()

    assert roles(tokens, "old", "new") == ["unknown", "full"]
    warning, mended = lines
    assert (warning["log_level"], warning["kept"]) == ("warning", [fingerprint("old")])
    assert mended["tokens"] == [fingerprint("new")]


@pytest.mark.parametrize("content", [b"", b"two words"])
def test_a_file_that_stays_without_a_token_withdraws_its_own_and_opens_nothing(tmp_path, content):
    tokens = from_file(path := tmp_path / "token", b"old")
    path.write_bytes(content)
    for _ in range(MAX_BAD_READS):
        assert roles(tokens, "old") == ["full"]
        tokens.reload()

    assert (roles(tokens, "old", ""), tokens.required) == (["unknown", "none"], True)


def test_a_token_from_a_pipe_lasts():
    reading, writing = os.pipe()
    with open(writing, "w") as pipe:
        pipe.write("s3cret\n")
    with open(reading):
        tokens = Tokens({"SUBSCHED_TOKEN_FILE": f"/dev/fd/{reading}"})
        for _ in range(MAX_BAD_READS):
            tokens.reload()

    assert roles(tokens, "s3cret") == ["full"]


async def test_a_mounted_secret_rotates_with_an_overlap_and_a_withdrawn_tokens_stream_ends(tmp_path, monkeypatch):
    def mount(content):
        """As the kubelet does: a new folder, and a link that is renamed over the one before."""
        (folder := tmp_path / f"..{fingerprint(content)}").mkdir()
        (folder / "token").write_text(content)
        (tmp_path / "..data_tmp").symlink_to(folder.name)
        (tmp_path / "..data_tmp").rename(tmp_path / "..data")

    def follow(token):
        return world.http.stream("GET", "/api/v1/decisions", headers=bearing(token))

    monkeypatch.setattr(rotation, "RELOAD_SECONDS", 0.005)
    mount("old")
    (tmp_path / "token").symlink_to("..data/token")
    tokens = Tokens({"SUBSCHED_TOKEN_FILE": str(tmp_path / "token")})
    async with running(tokens=tokens) as world, follow("old") as old_stream:
        old_lines = (line async for line in old_stream.aiter_lines() if line)
        mount("new\nold")
        await until(lambda: roles(tokens, "new") == ["full"])
        assert (await post(world, "old", cluster("a"))).status_code == 200
        assert (await post(world, "new", subscription("shop/seen"))).status_code == 200
        assert "shop/seen" in await anext(old_lines)

        async with follow("new") as new_stream:
            mount("new")
            await until(lambda: roles(tokens, "old") == ["unknown"])
            assert (await post(world, "old")).status_code == 401
            await post(world, "new", subscription("shop/secret"))
            assert "shop/secret" in await anext(line async for line in new_stream.aiter_lines() if line)
        assert [line async for line in old_lines] == []


async def test_the_read_only_token_may_do_all_that_openapi_says_and_no_more(guarded_world, monkeypatch):
    async def answer(_):
        return reply({})

    monkeypatch.setattr(whatif, "_ask_worker", answer)
    world, viewer = guarded_world, bearing("viewer")
    await post(world, "writer", cluster("a"), subscription("fleet/a"), path="/api/v1/events?wait=true")
    document = (await world.http.get("/openapi.json", headers=viewer)).json()
    refused = []
    with capture_logs() as lines:
        for path, methods in document["paths"].items():
            [(method, operation)] = methods.items()
            allowed = {"readOnlyToken": []} in operation.get("security", document["security"])
            url, body = path.format(namespace="fleet", name="a"), {"events": [cluster("b")]}
            url += "?key=ManagedCluster/fleet/a" * path.endswith("/object")
            async with world.http.stream(method, url, json=body, headers=viewer) as answered:
                assert answered.status_code == (200 if allowed else 403)
            refused += [] if allowed else [path]

    assert refused == [line["path"] for line in lines] == ["/api/v1/events"]
    assert (await world.http.get("/api/v1/clusters/fleet/b", headers=viewer)).status_code == 404
    assert (await world.http.get("/", headers=viewer)).status_code == 200


async def test_a_read_only_token_alone_lets_nobody_change_anything_even_on_loopback():
    async with running(tokens=Tokens({"SUBSCHED_READ_ONLY_TOKEN": "viewer"})) as world:
        assert [(await post(world, token)).status_code for token in (None, "viewer")] == [401, 403]
        reads = [await world.http.get("/api/v1/status", headers=bearing(token)) for token in (None, "viewer")]
        assert [each.status_code for each in reads] == [401, 200]


async def test_a_change_is_logged_with_who_what_and_the_outcome(guarded_world):
    with capture_logs() as lines:
        answer = await post(guarded_world, "writer", cluster("a"), *(subscription(f"n/{i}") for i in range(20)))
        await post(guarded_world, "writer", subscription("shop/bad", cpu="lots"))

    done, bad = lines
    host, port = answer.extensions["network_stream"].get_extra_info("client_addr")
    assert done == {
        "event": "change requested",
        "log_level": "info",
        "role": "full",
        "token": fingerprint("writer"),
        "peer": f"{host}:{port}",
        "method": "POST",
        "path": "/api/v1/events",
        "fleet": "default",
        "status": 200,
        "accepted": 21,
        "refused": 0,
        "keys": ["ManagedCluster/fleet/a", *(f"Subscription/n/{i}" for i in range(9))],
    }
    assert (bad["log_level"], bad["accepted"], bad["refused"]) == ("warning", 0, 1)


@pytest.mark.parametrize(
    ("token", "path", "role", "status", "cause"),
    [
        (None, "/api/v1/events?token=writer", "none", 401, "missing or wrong"),
        ("stale", "/api/v1/events", "unknown", 401, "missing or wrong"),
        ("viewer", "/api/v1/events", "read-only", 403, "read-only"),
        ("writer", "/api/v1/events?fleet=a%0Ab", "full", 400, "no fleet"),
        ("writer", "/%0A%1b[2J" + "x" * 5000, "full", 404, "Not Found"),
    ],
    ids=["none", "unknown", "read-only", "fleet", "path"],
)
async def test_a_refused_change_is_logged_without_the_token(guarded_world, token, path, role, status, cause):
    with capture_logs() as lines:
        answer = await post(guarded_world, token, cluster("a"), path=path)

    [line] = lines
    assert (line["role"], line["token"], line["log_level"]) == (role, token and fingerprint(token), "warning")
    assert line["status"] == answer.status_code == status
    assert cause in line["cause"]
    assert all(str(value).isprintable() and len(str(value)) < 200 for value in line.values())
    assert not any(secret in str(line) for secret in ("writer", "viewer", "stale"))


async def test_a_change_whose_sender_leaves_is_logged(guarded_world):
    async def half():
        yield b'{"events": ['
        raise httpx.WriteError("gone")

    headers = bearing("writer") | {"content-type": "application/json"}
    with capture_logs() as lines:
        with pytest.raises(httpx.WriteError):
            await guarded_world.http.post("/api/v1/events", content=half(), headers=headers)
        await until(lambda: lines)

    assert [(line["status"], line["cause"]) for line in lines] == [(400, "body: ended early")]

"""Finding the hub, credentials, and the rights that deploy/hub.yaml gives."""

import base64
import json
import os
import sys
from copy import deepcopy

import anyio
import pytest

from infra import free_port
from infra.hub import DEPLOYMENT, documents, path_of, small_crd
from subsched.hub import api as api_module
from subsched.hub.api import Api
from subsched.hub.resources import SUBSCRIPTIONS, WATCHED, check_rights, rights_to_serve
from subsched.runtime.bridging import BridgeError
from tests.hub.world import eventually


def list_with(kubeconfig, monkeypatch, context=None):
    async def call():
        async with Api.open(context) as api:
            return json.loads(await api.call("list", "GET", SUBSCRIPTIONS.path()))["items"]

    monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
    return anyio.run(call)


def only_line(result):
    [line] = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (1, "")
    return line


def test_the_roles_give_the_rights_that_are_needed_and_no_other():
    roles = [one for one in documents([DEPLOYMENT]) if one["kind"].endswith("Role")]
    given = {
        (verb, group, resource, role["metadata"].get("namespace", ""), name)
        for role in roles
        for rule in role["rules"]
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [""])
    }
    needed = {
        (one.verb, one.resource.group, f"{one.resource.plural}/{one.subresource}".rstrip("/"), one.namespace, one.name)
        for lease in ("clusternet-scheduler", "subsched")
        for one in rights_to_serve(WATCHED, lease, writes_cordons=True)
    }
    assert given == needed


def test_a_missing_right_is_named_in_one_line(hub, monkeypatch):
    role = hub.call("GET", path := path_of("ClusterRole", name="subsched"))
    less = [rule for rule in deepcopy(role["rules"]) if rule["resources"] != ["subscriptions/status"]]
    hub.call("PATCH", path, {"rules": less})
    try:
        line = only_line(hub.command("serve", "--embedded", "--hub", "--http", "off"))
        assert "does not let this user patch subscriptions.apps.clusternet.io/status:" in line
    finally:
        hub.call("PATCH", path, {"rules": role["rules"]})

    async def check(lease):
        async with Api.open(None) as api:
            await check_rights(api, rights_to_serve(WATCHED, lease, writes_cordons=True))

    monkeypatch.setenv("KUBECONFIG", str(hub.kubeconfig()))
    with pytest.raises(BridgeError, match=r"get leases\.coordination\.k8s\.io other in clusternet-system, update"):
        anyio.run(check, "other")


def test_a_wrong_address_or_token_or_file_is_one_line(hub):
    nowhere = f"https://127.0.0.1:{free_port()}"
    line = only_line(
        hub.command("serve", "--embedded", "--hub", "--http", "off", kubeconfig=hub.kubeconfig(server=nowhere))
    )
    assert line == f"error: cannot reach the hub at {nowhere}: the connection was refused"
    line = only_line(hub.command("plan", "--hub", kubeconfig=hub.kubeconfig({"token": "wrong"})))
    assert line == f"error: the hub at {hub.server.url} does not accept these credentials"


@pytest.mark.parametrize(
    ("text", "cause"),
    [(None, "no such file"), ("users: [{token: hunter2", "not valid YAML"), ("{}", "current-context")],
)
def test_a_bad_kubeconfig_is_named_and_not_quoted(tmp_path, monkeypatch, text, cause):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    if text:
        (tmp_path / "config").write_text(text)
    with pytest.raises(BridgeError, match=f"cannot use the kubeconfig {tmp_path}/config: .*{cause}") as raised:
        list_with(tmp_path / "config", monkeypatch)
    assert "hunter2" not in str(raised.value)


def test_the_first_file_names_the_context_unless_one_is_given(hub, monkeypatch):
    other = hub.kubeconfig({"token": "wrong"})
    other.write_text(other.read_text().replace('"hub"', '"other"'))
    both = os.pathsep.join(map(str, (hub.kubeconfig(), other)))
    assert list_with(both, monkeypatch) == []
    with pytest.raises(BridgeError, match="does not accept these credentials"):
        list_with(both, monkeypatch, "other")


@pytest.mark.parametrize("way", ["tokenFile", "exec"])
def test_a_token_that_is_rotated_is_read_again(hub, monkeypatch, way):
    file = hub.folder / "token"
    version = "client.authentication.k8s.io/v1"
    credential = (
        f"{{'apiVersion': '{version}', 'kind': 'ExecCredential', 'status': {{'token': open('{file}').read()}}}}"
    )
    plugin = {
        "apiVersion": version,
        "command": sys.executable,
        "args": ["-c", f"import json; print(json.dumps({credential}))"],
    }
    file.write_text("expired")

    async def call_after_rotation():
        async with Api.open(None) as api:
            file.write_text(hub.token() + "\n")
            return json.loads(await api.call("list", "GET", SUBSCRIPTIONS.path()))["items"]

    monkeypatch.setenv("KUBECONFIG", str(hub.kubeconfig({way: plugin if way == "exec" else str(file)})))
    monkeypatch.setattr(api_module, "MIN_CREDENTIALS_SECONDS", 0)
    assert anyio.run(call_after_rotation) == []


def test_a_client_certificate_is_used(hub, monkeypatch):
    pem = hub.server.authority.issue_cert("admin", common_name="admin", organization_name="system:masters")
    data = base64.b64encode(pem.private_key_and_cert_chain_pem.bytes()).decode()
    assert list_with(hub.kubeconfig({"client-certificate-data": data, "client-key-data": data}), monkeypatch) == []


def test_a_pod_uses_its_service_account(hub, monkeypatch):
    (token := hub.folder / "token").write_text(hub.token())
    monkeypatch.setattr("kubernetes_asyncio.config.incluster_config.SERVICE_TOKEN_FILENAME", str(token))
    monkeypatch.setattr(
        "kubernetes_asyncio.config.incluster_config.SERVICE_CERT_FILENAME", f"{hub.server.folder}/ca.pem"
    )
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(hub.server.port))
    assert list_with(hub.folder / "none", monkeypatch) == []


def test_a_missing_crd_is_named_in_one_line(hub):
    hub.call("DELETE", path_of("CustomResourceDefinition", name="manifests.apps.clusternet.io"))
    try:
        eventually(lambda: "manifests" not in hub.server.admin.get("/apis/apps.clusternet.io/v1alpha1").text)
        line = only_line(hub.command("plan", "--hub"))
        assert line.endswith("is not a Clusternet hub: it has no CRD manifests.apps.clusternet.io")
    finally:
        hub.create(small_crd("Manifest"))
        hub.await_served("Manifest")

"""A real Kubernetes API server and its etcd. It has no nodes and no controllers."""

import json
import secrets
import ssl
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import httpx
import trustme

from infra.kubernetes_programs import fetch_programs
from infra.process import HOST, POLL_SECONDS, START_SECONDS, Server, free_port


class Etcd(Server):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.url, self._peers = f"http://{HOST}:{free_port()}", f"http://{HOST}:{free_port()}"

    def await_ready(self) -> None:
        _await_answer(self, httpx.Client(base_url=self.url, trust_env=False), "/health")

    def _command(self) -> list[str]:
        clients = [f"--listen-client-urls={self.url}", f"--advertise-client-urls={self.url}"]
        peers = [f"--listen-peer-urls={self._peers}", f"--initial-advertise-peer-urls={self._peers}"]
        return [str(fetch_programs() / "etcd"), *clients, *peers, f"--initial-cluster=default={self._peers}"]


class KubernetesServer(Server):
    """It authorises by RBAC. `admin` is a client that may do anything. A restart leaves etcd running."""

    def __init__(self, folder: Path, flags: Sequence[str] = ()) -> None:
        super().__init__(folder)
        self.etcd = Etcd(self.folder / "etcd")
        self.port, self.token, self._flags = free_port(), secrets.token_hex(16), flags
        self.url = f"https://{HOST}:{self.port}"
        self.authority = trustme.CA(key_type=trustme.KeyType.RSA)
        self.authority.cert_pem.write_to_path(self.folder / "ca.pem")
        self.authority.private_key_pem.write_to_path(self.folder / "signing.pem")
        self.authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(self.folder / "serving.pem")
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        self.tls = ssl.create_default_context(cafile=self.folder / "ca.pem")
        headers = {"Authorization": f"Bearer {self.token}"}
        self.admin = httpx.Client(base_url=self.url, headers=headers, verify=self.tls, trust_env=False, timeout=60)

    def kubeconfig(self, path: Path, user: dict[str, object] | None = None, server: str | None = None) -> Path:
        """By default, the administrator's."""
        cluster = {"server": server or self.url, "certificate-authority": str(self.folder / "ca.pem")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "hub", "cluster": cluster}],
            "users": [{"name": "hub", "user": user or {"token": self.token}}],
            "contexts": [{"name": "hub", "context": {"cluster": "hub", "user": "hub"}}],
            "current-context": "hub",
        }
        path.write_text(json.dumps(config))
        return path

    def await_ready(self) -> None:
        _await_answer(self, self.admin, "/readyz")

    def __enter__(self) -> Self:
        self.etcd.start()
        try:
            return super().__enter__()
        except BaseException:
            self.etcd.kill()
            raise

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.etcd.kill()
        self.admin.close()

    def _command(self) -> list[str]:
        settings = {
            "etcd-servers": self.etcd.url,
            "bind-address": HOST,
            "advertise-address": HOST,
            "endpoint-reconciler-type": "none",
            "secure-port": self.port,
            "tls-cert-file": "serving.pem",
            "tls-private-key-file": "serving.pem",
            "client-ca-file": "ca.pem",
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-key-file": "signing.pem",
            "service-account-signing-key-file": "signing.pem",
            "service-account-issuer": self.url,
            "service-cluster-ip-range": "10.0.0.0/24",
        }
        flags = [f"--{name}={value}" for name, value in settings.items()]
        return [str(fetch_programs() / "kube-apiserver"), *flags, *self._flags]


def _await_answer(server: Server, client: httpx.Client, path: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    while server.exit_status is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if client.get(path).is_success:
                return
        time.sleep(5 * POLL_SECONDS)
    raise RuntimeError(
        f"{type(server).__name__} did not start. The end of {server.log}:\n{server.log.read_text()[-3000:]}"
    )

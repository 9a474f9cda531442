"""Finding the hub as kubectl does: KUBECONFIG, ~/.kube/config, or else the pod's service account."""

import logging
import os
import ssl
from dataclasses import dataclass, field

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import load_incluster_config, load_kube_config
from kubernetes_asyncio.config.kube_config import KubeConfigMerger

from subsched.runtime.bridging import BridgeError

logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)  # it logs what it then raises


@dataclass(frozen=True)
class Credentials:
    context: str | None
    server: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    headers: dict[str, str] = field(repr=False)


async def load_credentials(context: str | None) -> Credentials:
    """Reads the files, and runs any exec plugin, anew each time."""
    paths = os.environ.get("KUBECONFIG") or "~/.kube/config"
    settings = Configuration()
    try:
        if files := KubeConfigMerger(paths).config_files:
            # For kubectl the first file that names a context wins, and for the library the last.
            context = context or next(filter(None, (one.get("current-context") for one in files.values())), None)
            await load_kube_config(paths, context, settings, persist_config=False)
        elif "KUBERNETES_SERVICE_HOST" in os.environ and not context:
            load_incluster_config(settings)
        else:
            raise FileNotFoundError("there is no such file, and this is not a pod")
        if not (server := settings.host or "").startswith(("https://", "http://")):
            raise ValueError("its server must start with https://")
        token = (settings.api_key.get("BearerToken") or "").strip()
        headers = {"Authorization": token} if token else {}
        return Credentials(context, server, _tls(settings), settings.tls_server_name, settings.proxy, headers)
    except Exception as error:  # the library lets through whatever a bad file causes; YAML's errors quote the file
        cause = "it is not valid YAML" if hasattr(error, "problem_mark") else " ".join(str(error).split())
        raise BridgeError(f"cannot use the kubeconfig {paths}: {cause}") from None


def _tls(settings: Configuration) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # many clusters' authorities lack extensions that Go does without
    if settings.cert_file:
        tls.load_cert_chain(settings.cert_file, settings.key_file)
    if not settings.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls

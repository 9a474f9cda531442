"""Installing Kubernetes and etcd from conda-forge."""

import os
import shutil
import subprocess
from pathlib import Path

from infra.process import Unobtainable, cache_folder

PACKAGES = ("kubernetes-server=1.34", "etcd")
INSTALLERS = ("micromamba", "mamba", "conda")


def fetch_programs() -> Path:
    """The folder of the programs in the user's cache. A conda installer fills it on first use."""
    prefix = cache_folder() / PACKAGES[0].replace("=", "-")
    if not (done := prefix / "complete").exists():
        if not (installer := next(filter(None, map(shutil.which, INSTALLERS)), None)):
            raise Unobtainable(f"none of {', '.join(INSTALLERS)} is on the PATH, to install {' '.join(PACKAGES)}")
        shutil.rmtree(prefix, ignore_errors=True)
        options = ["--yes", "--quiet", "--prefix", os.fspath(prefix), "--override-channels", "--channel", "conda-forge"]
        result = subprocess.run([installer, "create", *options, *PACKAGES], capture_output=True, text=True)
        if result.returncode:
            raise Unobtainable(f"{installer} could not install {' '.join(PACKAGES)}:\n{result.stderr[-2000:]}")
        done.touch()
    return prefix / "bin"

"""The browser that the dashboard is tested in."""

import shutil

from infra.process import Unobtainable

PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
FLAGS = ("--disable-gpu", "--disable-quic")


def find_chromium() -> str:
    path = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if path is None:
        raise Unobtainable("`chromium` is not on the PATH")
    return path

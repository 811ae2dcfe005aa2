"""Run some other WSGI app under gunicorn, on loopback."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import urllib3

from app.local.ports import HOST, free_port
from tests.support.waiting import eventually

_ROOT = Path(__file__).resolve().parents[2]


@contextmanager
def gunicorn(app, *options, env):
    """Yield its URL once a worker answers."""
    address = f"{HOST}:{free_port()}"
    argv = [sys.executable, "-m", "gunicorn", f"--bind={address}", "--log-level=error", "--graceful-timeout=1"]

    def answers():
        try:
            return urllib3.request("GET", f"http://{address}/healthz", retries=False, timeout=30)
        except urllib3.exceptions.HTTPError:
            return None

    with subprocess.Popen([*argv, *options, app], env=os.environ | env, cwd=_ROOT) as master:
        try:
            eventually(answers, timeout_s=30)
            yield f"http://{address}"
        finally:
            master.terminate()

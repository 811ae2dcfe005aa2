"""The commands that docs/deployment.md gives, for tests to run as they stand."""

import re
import subprocess
from pathlib import Path

_PAGE = Path(__file__).resolve().parents[2] / "docs" / "deployment.md"


def run_documented(heading, number=0, *, env, cwd):
    """Run one of the shell blocks under a heading, and return its output."""
    section = _PAGE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    script = re.findall(r"```sh\n(.*?)```", section, re.DOTALL)[number]
    done = subprocess.run(["sh", "-ec", script], env=env, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout

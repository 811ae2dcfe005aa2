"""The result of one check."""

import re
from typing import Literal

from msgspec import Struct

Status = Literal["ok", "warn", "fail", "skipped"]


class Finding(Struct, frozen=True):
    check: str
    status: Status
    detail: str
    remedy: str = ""


def judged(check: str, is_ok: object, detail: str, remedy: str, otherwise: Status = "fail") -> Finding:
    return Finding(check, "ok", detail) if is_ok else Finding(check, otherwise, detail, remedy)


def unreachable(store: str, where: str, error: Exception, variable: str) -> Finding:
    remedy = f"Start or unfreeze the server, or correct the address, login and certificate in {variable}."
    return Finding(f"{store}.reachable", "fail", f"{where}: {error}", remedy)


def version_finding(store: str, server: str, version: str, least: tuple[int, ...]) -> Finding:
    is_recent = tuple(map(int, re.findall(r"\d+", version)[:3])) >= least
    remedy = f"Upgrade it to {'.'.join(map(str, least))} or later."
    return judged(f"{store}.version", is_recent, f"{server} runs {version}", remedy)

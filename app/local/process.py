"""A detached process that any later command can find, and stop, through its pid file."""

import contextlib
import os
import secrets
import signal
import subprocess
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from app.local.errors import StackError

POLL_S = 0.02
_KILL_WAIT_S = 30
_MARK = "LOCAL_STACK_MARK"


class _Record(NamedTuple):
    pid: int
    started: str
    mark: str


@dataclass(frozen=True)
class Process:
    """A named process under `home`, running or not."""

    home: Path
    name: str

    @property
    def log(self) -> Path:
        return self.home / "logs" / f"{self.name}.log"

    @property
    def pid_file(self) -> Path:
        return self.home / "run" / f"{self.name}.pid"

    @property
    def pid(self) -> int | None:
        """None once it has exited, even if it is a zombie or its pid went to another process."""
        with contextlib.suppress(psutil.Error):
            if (leader := self._leader()) and leader.status() != psutil.STATUS_ZOMBIE:
                return leader.pid
        return None

    def start(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> None:
        """Run it in a session of its own, so that it outlives the caller and ignores the caller's Ctrl-C."""
        for folder in (self.log.parent, self.pid_file.parent, cwd):
            folder.mkdir(parents=True, exist_ok=True)
        mark = secrets.token_hex(8)
        with self.log.open("ab") as log:
            child = subprocess.Popen(
                argv,
                # Without SPT_NOENV, gunicorn's process titles would overwrite the mark.
                env={**env, _MARK: mark, "SPT_NOENV": "1"},
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.pid_file.write_text(f"{child.pid} {_started(psutil.Process(child.pid))} {mark}\n")
        threading.Thread(target=child.wait, name=f"reap {self.name}", daemon=True).start()

    def family(self) -> set[psutil.Process]:
        """The process and its descendants, including those that it orphaned by dying."""
        record = self._record()
        if record is None:
            return set()
        members = {member for member in psutil.process_iter() if _descends(member, record)}
        if leader := self._leader():
            with contextlib.suppress(psutil.Error):
                members |= {leader, *leader.children(recursive=True)}
        return members

    def thaw(self) -> None:
        """Undo a SIGSTOP, under which a process neither serves nor handles SIGTERM."""
        _send(self.family(), signal.SIGCONT)

    def log_tail(self) -> str:
        with self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - 4096))
            lines = log.read().decode(errors="replace").splitlines()
        return "\n".join([f"The end of {self.log}:", *lines[-20:]])

    def _record(self) -> _Record | None:
        try:
            pid, started, mark = self.pid_file.read_text().split()
            return _Record(int(pid), started, mark)
        except (FileNotFoundError, ValueError):
            return None

    def _leader(self) -> psutil.Process | None:
        with contextlib.suppress(psutil.Error):
            if (record := self._record()) and _started(found := psutil.Process(record.pid)) == record.started:
                return found
        return None


def recorded(home: Path) -> list[Process]:
    """Every process that was started under `home` and has not been stopped, dead or alive."""
    return [Process(home, file.stem) for file in sorted(home.glob("run/*.pid"))]


def stop(processes: Sequence[Process], grace_s: float) -> None:
    """Send SIGTERM to all at once, and SIGKILL to whatever is left of them after `grace_s`."""
    family = {member for process in processes for member in process.family()}
    running = {process.pid for process in processes}
    leaders = {member for member in family if member.pid in running}
    _send(leaders, signal.SIGTERM)
    _send(family, signal.SIGCONT)
    _wait_for_exit(leaders, grace_s)
    family.update(member for process in processes for member in process.family())
    _send(family, signal.SIGKILL)
    if left := _wait_for_exit(family, _KILL_WAIT_S):
        raise StackError(f"These processes outlived SIGKILL: {sorted(member.pid for member in left)}")
    for process in processes:
        process.pid_file.unlink(missing_ok=True)


def _started(process: psutil.Process) -> str:
    # Counted from boot, because the wall-clock start time moves whenever the clock is set.
    return f"{process.create_time() - psutil.boot_time():.2f}"


def _descends(process: psutil.Process, record: _Record) -> bool:
    # A session's id is a pid, and pids are reused: only the inherited mark proves descent.
    try:
        return os.getsid(process.pid) == record.pid and process.environ().get(_MARK) == record.mark
    except (psutil.Error, OSError):
        return False


def _send(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def _lingers(process: psutil.Process) -> bool:
    # A killed server reads as a zombie while its other threads still hold its ports and file locks.
    try:
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False


def _wait_for_exit(processes: set[psutil.Process], timeout_s: float) -> set[psutil.Process]:
    deadline = time.monotonic() + timeout_s
    while (processes := set(filter(_lingers, processes))) and time.monotonic() < deadline:
        time.sleep(POLL_S)
    return processes

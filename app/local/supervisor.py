"""Starting, stopping and listing a set of programs by name."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from app.local import process
from app.local.errors import StackError
from app.local.program import ExitedError, Program

GRACE_S = 30.0


class Supervisor(ABC):
    """A name is a process, or a group such as `worker` or a cluster's `redis`. Nothing restarts unasked."""

    def __init__(self, home: Path | str) -> None:
        self.home = Path(home).absolute()

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Every process, in the order of starting."""

    @abstractmethod
    def _bring_up(self, names: Sequence[str]) -> None:
        """Start those that are not running, and wait for all of them."""

    def up(self, *names: str) -> None:
        """Start whichever of the named (by default, all) are not running; return once they serve."""
        chosen = self._select(names)
        while True:
            running = {name for name in chosen if self.pid(name)}
            try:
                return self._bring_up(chosen)
            except ExitedError as error:
                # A process that was killed a moment ago still looks alive at first.
                if error.name not in running:
                    raise

    def stop(self, name: str, grace_s: float = GRACE_S) -> None:
        """SIGTERM, then SIGKILL after `grace_s`. Returns once it and its children are gone."""
        process.stop([process.Process(self.home, each) for each in self._select([name])], grace_s)

    def down(self, grace_s: float = GRACE_S) -> None:
        """Stop everything and keep the data. The service goes first, while it can still finish its work."""
        self._stop_service(grace_s)
        process.stop(process.recorded(self.home), grace_s)

    def pid(self, name: str) -> int | None:
        """None if it is not running."""
        if name not in self.names:
            raise self._unknown(name)
        return process.Process(self.home, name).pid

    def status(self) -> dict[str, int | None]:
        return {name: process.Process(self.home, name).pid for name in self.names}

    def _stop_service(self, grace_s: float = GRACE_S) -> None:
        service = [each for each in process.recorded(self.home) if each.name.startswith(("web", "worker-"))]
        process.stop(service, grace_s)

    def _select(self, names: Sequence[str]) -> list[str]:
        known = self.names
        chosen = set() if names else set(known)
        for name in names:
            members = {each for each in known if name in (each, each.partition("-")[0])}
            if not members:
                raise self._unknown(name)
            chosen |= members
        return [name for name in known if name in chosen]

    def _unknown(self, name: str) -> StackError:
        return StackError(f"No process is called {name!r}. There are: {', '.join(self.names)}.")


def wait_for(programs: Sequence[Program]) -> None:
    for program in programs:
        program.wait()
    for program in programs:
        if not program.process.pid:
            raise ExitedError(program.process)

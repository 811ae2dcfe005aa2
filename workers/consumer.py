"""Store queued orders and payments, and audit sales beside that."""

from contextlib import ExitStack

from app.bootstrap import Backend
from workers.broker import inbox_for, publisher_for
from workers.loop import ConsumeLoop


def start(backend: Backend, exits: ExitStack) -> None:
    publisher = publisher_for(backend, exits)
    orders = ConsumeLoop(backend, inbox_for(backend, exits, ("orders", "overflow"), prefetch=32), publisher, batch=1000)
    # A loop of its own is reconciliation's reserved share: by priority alone, a backlog would starve it.
    reconciliation = ConsumeLoop(backend, inbox_for(backend, exits, ("reconcile",), prefetch=1), publisher, batch=100)

    def tell_the_fleet() -> None:
        backend.fleet.pulse.consuming = not orders.paused

    backend.fleet.reporters |= {"consumer": orders.report, "reconciliation": reconciliation.report}
    backend.fleet.stall_checks.append(orders.is_stalled)
    backend.every(0, orders.run_once)
    backend.every(0, reconciliation.run_once)
    backend.every(0.25, tell_the_fleet)

"""A wait is a poll with a deadline."""

import time

import psutil


def eventually(check, timeout_s=10.0, interval_s=0.02):
    """Call `check` until it returns something true, and return that.

    A failed assertion inside it counts as "not yet", and is raised once time runs out.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout_s
    while True:
        last_try = time.monotonic() >= deadline
        try:
            result = check()
            assert result, f"{getattr(check, '__name__', check)} still gives {result!r} after {timeout_s} s"
        except AssertionError:
            if last_try:
                raise
            time.sleep(interval_s)
        else:
            return result


def has_exited(pid):
    """A zombie has: in a container, nothing may ever reap it."""
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True

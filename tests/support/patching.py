"""Change the world that a deployment's processes see, with no switch for it in the service."""


def running_first(folder, source):
    """Settings under which every process runs `source` as it starts."""
    (folder / "sitecustomize.py").write_text(source)
    return {"PYTHONPATH": str(folder)}


def skewed_clock(folder, by_s):
    source = f"""
import time
real_ns = time.time_ns
time.time_ns = lambda: real_ns() + {by_s} * 10**9
time.time = lambda: time.time_ns() / 1e9
"""
    return running_first(folder, source)

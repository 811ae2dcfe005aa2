"""Compare `surgegate diagnose slowlog` with pt-query-digest on a generated log: answers, time and memory.

    python -m tests.load.slowlog_benchmark [--megabytes 200]

Exits 1 unless the two agree, Surgegate takes at most half the time, and its memory stays flat.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

SURGEGATE = [str(Path(sys.executable).with_name("surgegate")), "diagnose", "slowlog", "--json"]
TOOLKIT = ["pt-query-digest", "--no-version-check", "--limit", "100%", "--output", "json"]
WORDS = ("orders", "sales", "buyers", "events", "payments", "refunds", "stock", "holds", "carts", "coupons")
COLUMNS = ("id", "sale_id", "buyer_id", "status", "quantity", "created_at", "sku", "amount_minor")
TEXTS = ("paid", "O\\'Brien", "größe 42", "a, b (c)", "2026-03-01 10:00:00", "订单", "line\\nbreak")


class Run(NamedTuple):
    output: str
    wall_s: float
    cpu_s: float
    peak_mb: float


def value(rng):
    return rng.choice(
        (
            str(rng.randrange(10 ** rng.randint(1, 12))),
            f"'{rng.choice(TEXTS)} {rng.getrandbits(40):x}'",
            f"{rng.uniform(-99, 99):.2f}",
            f"0x{rng.getrandbits(128):032x}",
            f'"{rng.choice(WORDS)}"',
        )
    )


def values(rng, count):
    return ", ".join(value(rng) for _ in range(count))


def statement(rng):
    """One of about 600 shapes, with fresh values."""
    table, column = rng.choice(WORDS), rng.choice(COLUMNS)
    match rng.randrange(20):
        case 0 | 1:
            rows = ",\n".join(f"({values(rng, 3)}, NULL)" for _ in range(rng.randint(1, 12)))
            return f"INSERT INTO {table} ({column}, a, b, c) VALUES {rows}"
        case 2 | 3:
            return f"SELECT * FROM {table} WHERE {column} IN ({values(rng, rng.randint(1, 40))})"
        case 4 | 5 | 6:
            return f"UPDATE `{table}`\n   SET {column} = {value(rng)}, live = TRUE\n WHERE id = {value(rng)}"
        case 7:
            trace = f"/* trace {rng.getrandbits(64):x} */"
            return f"{trace} DELETE FROM {table}_{rng.randrange(64)} WHERE {column} < 9"
        case 8:
            return " UNION ALL ".join(f"SELECT {column} FROM {table} WHERE id={n}" for n in range(rng.randint(2, 5)))
        case 9:
            return rng.choice(("COMMIT", f"CALL expire_{table}({value(rng)})", "# administrator command: Ping"))
        case 10 | 11 | 12:
            return (
                f"SELECT t.{column}, COUNT(*) -- report\nFROM {table} t JOIN sales s ON s.id = t.sale_id\n"
                f"WHERE s.sku = {value(rng)} GROUP BY 1 ORDER BY 2 ASC LIMIT {rng.randrange(500)}, 20"
            )
    return f"SELECT id, status FROM {table} WHERE {column} = {value(rng)} FOR UPDATE"


def entry(rng, at_s):
    """An entry as MySQL 8 or MariaDB writes it. Everything slows down for two minutes in every thirty."""
    query_s = rng.lognormvariate(-2 if at_s % 1800 < 120 else -5.5, 1.1)
    moment = datetime.fromtimestamp(at_s, UTC)
    who = f"# User@Host: shop[shop] @ web{rng.randrange(9)} [10.0.0.{rng.randrange(9)}]"
    figures = f"# Query_time: {query_s:.6f}  Lock_time: {query_s / 9:.6f}  Rows_sent: 1  Rows_examined: 40"
    if rng.random() < 0.5:
        header = f"# Time: {moment:%Y-%m-%dT%H:%M:%S.%fZ}\n{who}  Id: 81\n{figures}"
    else:
        header = f"{who}\n# Thread_id: 81  Schema: shop  QC_hit: No\n{figures}\n# Rows_affected: 0  Bytes_sent: 90"
    use = "use shop;\n" if rng.random() < 0.02 else ""
    return f"{header}\n{use}SET timestamp={int(at_s)};\n{statement(rng)};\n"


def write_log(path, megabytes):
    rng, at_s, written = random.Random(7), 1_772_359_200.0, 0
    with path.open("wb") as log:
        while written < megabytes * 1e6:
            at_s += rng.expovariate(80)
            written += log.write(entry(rng, at_s).encode())


def run(command, log):
    started = time.perf_counter()
    with subprocess.Popen([*command, str(log)], stdout=subprocess.PIPE, text=True, errors="replace") as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return Run(output, time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def disagreements(our_output, toolkit_output):
    """List each class whose id, count, total or p95 differs. pt-query-digest's p95 is up to 5% low."""
    ours = {group["fingerprint"]: group for group in json.loads(our_output)["classes"]}
    report = json.loads(re.search(r"^\{.*", toolkit_output, re.MULTILINE | re.DOTALL)[0])
    theirs = {group["fingerprint"]: group for group in report["classes"]}
    found = [f"in one report only: {shape!r}" for shape in ours.keys() ^ theirs.keys()]
    for shape in ours.keys() & theirs.keys():
        mine, other = ours[shape], theirs[shape]
        times = {name: float(figure) for name, figure in other["metrics"]["Query_time"].items()}
        if (
            (mine["id"], mine["count"]) != (other["checksum"], other["query_count"])
            or abs(mine["total_s"] - times["sum"]) > 1e-5
            or abs(mine["p95_s"] - times["pct_95"]) > 0.06 * mine["p95_s"] + 1e-6
        ):
            found.append(f"{mine} against {other['query_count']} queries with {times}")
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=200)
    megabytes = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "slow.log")
        write_log(log, megabytes / 4)
        quarter = run(SURGEGATE, log)
        write_log(log, megabytes)
        ours, theirs = run(SURGEGATE, log), run(TOOLKIT, log)
    digest, differences = json.loads(ours.output), disagreements(ours.output, theirs.output)
    print(f"{megabytes} MB, {digest['queries']:,} queries, {len(digest['classes'])} classes")
    for name, result in (("surgegate, a quarter", quarter), ("surgegate", ours), ("pt-query-digest", theirs)):
        print(f"{name:21} wall {result.wall_s:5.1f} s  CPU {result.cpu_s:5.1f} s  peak {result.peak_mb:3.0f} MB")
    wall, cpu = theirs.wall_s / ours.wall_s, theirs.cpu_s / ours.cpu_s
    print(f"{wall:.1f} times as fast by wall time, {cpu:.1f} by CPU time; {len(differences)} classes differ")
    print(*differences[:20], sep="\n")
    sys.exit(bool(differences) or min(wall, cpu) < 2 or ours.peak_mb > 1.25 * quarter.peak_mb)


if __name__ == "__main__":
    main()

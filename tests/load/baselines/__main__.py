"""Time one baseline alone: `python -m tests.load.baselines php|flask [SECONDS]`."""

import argparse
import json
import sys

from tests.load import wrk
from tests.load.baselines import NAMES, baseline


def measure(name, seconds):
    """Return answers a second for the sale page, stored orders and sold-out answers."""
    with baseline(name) as running:
        page = wrk.run(running.page_url, seconds)
        orders = wrk.orders(running.orders_url, seconds, running.tokens)
        sold_out = wrk.orders(running.sold_out_url, seconds, running.tokens)
        stored = running.stored()
    if page.refused or set(orders.statuses) != {201} or set(sold_out.statuses) != {409} or stored < orders.answers:
        sys.exit(f"Unexpected answers: {page=} {orders=} {sold_out=} {stored=}")
    return {"page": round(page.rate), "orders": round(orders.rate), "sold_out": round(sold_out.rate)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("seconds", type=int, nargs="?", default=5)
    print(json.dumps(measure(**vars(parser.parse_args()))))

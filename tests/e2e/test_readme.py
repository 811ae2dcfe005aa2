"""The README's first order, run as it stands."""

import json
import os
import sys
from pathlib import Path

from app.local import service
from app.local.state import write_private
from tests.support.manual import run_documented


def test_the_first_order_buys_one_unit_however_often_it_is_sent(shop, tmp_path):
    # What `make run` leaves in a checkout.
    (tmp_path / ".venv").symlink_to(Path(sys.executable).parents[1])
    write_private(tmp_path / ".local" / "env", "".join(f"{key}={value}\n" for key, value in shop.env.items()))
    service.load_demo_sale(shop.fleet.home, shop.env)
    terminal = {"env": {"PATH": os.environ["PATH"]}, "cwd": tmp_path}

    first, again = (json.loads(run_documented("A first order", page="README.md", **terminal)) for _ in range(2))

    assert first["status"] in ("accepted", "confirmed")
    assert again["id"] == first["id"]
    shop.reaches(first, "confirmed")
    assert shop.sql("SELECT buyer_id, quantity FROM orders WHERE sale_id = 'demo'") == [("ann", 1)]

"""An operator's commands and downloads, against a running deployment."""

import csv
import io
import json
import os
import secrets
import subprocess
import sys

import pytest
import urllib3

from app.cli.main import COMMANDS

TERMS = ("--title", "Tea", "--sku", "T", "--price-minor", 500, "--currency", "usd")


@pytest.fixture
def name():
    return f"c{secrets.token_hex(4)}"


def run(shop, *args, status=0):
    done = shop.command(*args)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def states(shop, *args):
    return {sale["id"]: sale["state"] for sale in json.loads(run(shop, "sales", *args, "--json").stdout)["sales"]}


def test_put_creates_a_sale_that_a_buyer_with_a_printed_token_can_buy(shop, name):
    assert states(shop, "put", name, *TERMS, "--stock", 3) == {name: "open"}
    token = run(shop, "token", "ann").stdout.strip()

    order = shop.call("POST", f"/v1/sales/{name}/orders", {"quantity": 1}, token, {"Idempotency-Key": "k"})

    assert (order["buyer_id"], order["amount_minor"], order["currency"]) == ("ann", 500, "USD")
    assert "1 units are taken" in run(shop, "sales", "put", name, *TERMS, "--stock", 0, status=2).stderr
    assert states(shop, "put", name, *TERMS, "--stock", 0, "--if-absent") == {name: "open"}


def test_a_bad_value_is_named_by_its_option(shop, name):
    done = run(shop, "sales", "put", name, *TERMS, "--stock", 1, "--starts-at", "2030-01-01T00:00:00", status=2)

    assert "--starts-at" in done.stderr


def test_a_campaign_is_listed_paused_resumed_and_ended_as_one(shop, name):
    ours, other = [shop.new_sale(campaign=name) for _ in range(2)], shop.new_sale(campaign=name.upper())

    assert states(shop, "pause", "--campaign", name) == dict.fromkeys(ours, "paused")
    assert [shop.buy(sale).code for sale in ours] == [(409, "paused")] * 2
    assert states(shop, "resume", ours[0]) == {ours[0]: "open"}
    assert states(shop, "list", "--campaign", name) == {ours[0]: "open", ours[1]: "paused"}
    assert {sale["state"] for sale in shop.admin("POST", f"/campaigns/{name}/resume")["sales"]} == {"open"}
    assert states(shop, "end", "--campaign", name) == dict.fromkeys(ours, "ended")
    assert shop.bought(other)


@pytest.mark.parametrize(
    ("args", "message"),
    [((), "either a SALE or a --campaign"), (("nothing",), "no such sale"), (("--campaign", "nothing"), "No sale")],
)
def test_a_command_that_names_no_known_sale_fails(shop, args, message):
    assert message in run(shop, "sales", "pause", *args, status=2).stderr


def test_cancel_unpaid_spares_paid_orders_and_its_dry_run_spares_all(shop):
    sale = shop.new_sale()
    unpaid, paid = shop.bought(sale, "ann"), shop.bought(sale, "bob")
    shop.pay(paid)

    assert "Would cancel 1 orders" in run(shop, "sales", "cancel-unpaid", sale, "--dry-run").stdout
    assert shop.read(unpaid)["status"] == "confirmed"
    assert "Cancelled 1 orders" in run(shop, "sales", "cancel-unpaid", sale).stdout
    assert shop.reaches(unpaid, "cancelled")
    assert shop.reaches(paid, "paid")


def test_migrate_changes_nothing_the_second_time(shop):
    assert run(shop, "migrate").stdout == "The schema is up to date.\n"


@pytest.mark.parametrize("program", [("app.cli",), ("flask", "--app", "app.wsgi")], ids=["surgegate", "flask"])
def test_both_programs_have_every_command_and_help_needs_no_setting(program, tmp_path):
    env = {key: value for key, value in os.environ.items() if not key.startswith("SURGEGATE_")}

    def listed(*args):
        argv = [sys.executable, "-m", *program, *args, "--help"]
        text = subprocess.run(argv, env=env, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
        return {line.split()[0] for line in text.partition("Commands:\n")[2].splitlines()}

    assert listed() >= {"worker", *(command.name for command in COMMANDS)}
    assert listed("sales") >= {"put", "list", "import", "export", "pause", "resume", "end", "cancel-unpaid"}


def test_an_imported_sale_sells_as_soon_as_the_command_returns(shop, name, tmp_path):
    sheet = tmp_path / "sales.csv"
    sheet.write_text(f"ID;Name;Price;Qty;Start;Notes\r\n{name};Thé;19,99;5;2020-07-01 09:00;x\r\n", "utf-8-sig")
    command = ("sales", "import", sheet, "--currency", "EUR")

    assert "row 2, column E (Start): '2020-07-01 09:00' has no time zone" in run(shop, *command, status=2).stderr
    dry = run(shop, *command, "--timezone", "Europe/Paris", "--dry-run")
    assert f'+ {name}: title "Thé"' in dry.stdout
    assert '"2020-07-01T07:00:00Z"' in dry.stdout
    assert (dry.stderr, shop.page(name).status) == ("Ignored columns: F (Notes)\n", 404)

    assert run(shop, *command, "--timezone", "Europe/Paris").stdout == "1 created, 0 updated, 0 unchanged.\n"
    assert shop.bought(name)["amount_minor"] == 1999


def test_a_file_in_another_encoding_is_refused_with_its_line(shop, tmp_path):
    (sheet := tmp_path / "sales.csv").write_text("id,title\ntea,Thé\n", "cp1252")

    assert "line 2 is not UTF-8" in run(shop, "sales", "import", sheet, status=2).stderr


def test_the_command_and_the_api_export_the_same_campaign(shop, name, tmp_path):
    orders = [shop.bought(shop.new_sale(campaign=name), "=cmd") for _ in range(2)]

    run(shop, "sales", "export", "--campaign", name, "--output", tmp_path / "orders.csv")
    reply = shop.admin("GET", f"/campaigns/{name}/export")

    assert [file.read_bytes() for file in tmp_path.iterdir()] == [reply.data]
    assert reply.headers["Transfer-Encoding"] == "chunked"
    rows = csv.DictReader(io.StringIO(reply.data.decode("utf-8-sig")))
    assert {(row["order_id"], row["buyer_id"]) for row in rows} == {(order["id"], "'=cmd") for order in orders}


def test_an_export_that_fails_midway_never_looks_complete(shop, name, tmp_path):
    sales = sorted(shop.new_sale(campaign=name) for _ in range(2))
    first, _ = (shop.bought(sale) for sale in sales)
    shop.sql("UPDATE orders SET reserved_ms = %s WHERE sale_id = %s", 2**62, sales[1])  # no date can show it
    (file := tmp_path / "orders.csv").write_text("yesterday's")

    to_file, piped = (shop.command("sales", "export", "--campaign", name, *to) for to in (("-o", file), ()))

    assert to_file.returncode
    assert [path.read_text() for path in tmp_path.iterdir()] == ["yesterday's"]
    assert piped.returncode
    assert first["id"] in piped.stdout
    assert "INCOMPLETE" in piped.stdout.splitlines()[-1]
    with pytest.raises(csv.Error):
        list(csv.reader(io.StringIO(piped.stdout), strict=True))
    with pytest.raises(urllib3.exceptions.ProtocolError):
        shop.admin("GET", f"/campaigns/{name}/export")
    shop.sql("UPDATE orders SET reserved_ms = stored_ms WHERE sale_id = %s", sales[1])


def test_the_command_and_the_api_explain_an_order_alike(shop, name):
    order = shop.bought(shop.new_sale(), f"{name}\x1b[2J")
    shop.cancel(order)

    told = run(shop, "orders", "explain", order["id"]).stdout
    history = json.loads(run(shop, "orders", "explain", "--buyer", order["buyer_id"], "--json").stdout)

    assert told.startswith(f"Order {order['id']} in sale {order['sale_id']}: buyer {name}\\x1b[2J, cancelled\n")
    assert [line.split()[2] for line in told.splitlines()[2:]] == ["accepted", "confirmed", "cancelled"]
    assert history == shop.admin("GET", f"/orders/explain?order={order['id']}").json
    assert shop.admin("GET", "/orders/explain").code == (400, "invalid_request")

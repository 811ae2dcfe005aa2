"""`surgegate sales`: create, list and steer sales."""

from typing import TYPE_CHECKING, Any

import click

from app.cli.choosing import chosen_sales, sale_or_campaign
from app.cli.context import given, with_backend
from app.cli.output import json_option, print_json, shorten, table
from app.cli.sheets import export, import_sales
from app.domain.defaults import DEFAULT_BUYER_LIMIT, DEFAULT_HOLD_S

if TYPE_CHECKING:
    from app.bootstrap import Backend
    from app.domain.sales import Account


@click.group(commands=[export, import_sales])
def sales() -> None:
    """Create, import, pause, end and export sales."""


@sales.command()
@click.argument("sale")
@click.option("--title", required=True)
@click.option("--sku", required=True)
@click.option("--price-minor", required=True, type=int, help="In the currency's minor unit: 1999 is 19.99.")
@click.option("--currency", required=True, help="Three letters, such as USD.")
@click.option("--stock", required=True, type=int, help="The total, sold units included.")
@click.option("--per-buyer-limit", default=DEFAULT_BUYER_LIMIT, show_default=True)
@click.option("--hold-s", default=DEFAULT_HOLD_S, show_default=True, help="How long a buyer has to pay.")
@click.option("--grace-s", default=30, show_default=True, help="How much longer a payment may take to arrive.")
@click.option("--starts-at", help="RFC 3339, such as 2030-11-11T00:00:00+08:00.")
@click.option("--ends-at", help="RFC 3339.")
@click.option("--campaign")
@click.option("--test", is_flag=True, help="Flag its events as a test, and let it be purged.")
@click.option("--if-absent", is_flag=True, help="Leave a sale that exists as it is.")
@json_option
@with_backend
def put(backend: "Backend", sale: str, if_absent: bool, as_json: bool, **fields: Any) -> None:
    """Create a sale, or replace all its terms."""
    from app.domain.parsing import parse_fields
    from app.domain.sales import SaleForm

    terms = parse_fields(given(fields), SaleForm).to_sale(sale)
    (backend.sales.create if if_absent else backend.sales.put)(terms)
    show_accounts(backend, [backend.accounts.get(sale)], as_json)


@sales.command("list")
@click.option("--campaign")
@json_option
@with_backend
def list_sales(backend: "Backend", campaign: str | None, as_json: bool) -> None:
    """List sales with their stored counts."""
    show_accounts(backend, backend.accounts.all(campaign), as_json)


@sales.command()
@sale_or_campaign
@json_option
@with_backend
def pause(backend: "Backend", as_json: bool, **which: str | None) -> None:
    """Take no new orders. Replays, payments and cancels go on."""
    show_accounts(backend, backend.sales.pause_all(chosen_sales(backend, **which), True), as_json)


@sales.command()
@sale_or_campaign
@json_option
@with_backend
def resume(backend: "Backend", as_json: bool, **which: str | None) -> None:
    """End a pause."""
    show_accounts(backend, backend.sales.pause_all(chosen_sales(backend, **which), False), as_json)


@sales.command()
@sale_or_campaign
@json_option
@with_backend
def end(backend: "Backend", as_json: bool, **which: str | None) -> None:
    """End a sale now. Its holds run out as usual."""
    show_accounts(backend, backend.sales.end_all(chosen_sales(backend, **which)), as_json)


@sales.command()
@click.argument("sale")
@click.option("--dry-run", is_flag=True, help="Only count them.")
@json_option
@with_backend
def cancel_unpaid(backend: "Backend", sale: str, dry_run: bool, as_json: bool) -> None:
    """Cancel all of a sale's unpaid orders. Pause the sale first, or their units sell again."""
    result = backend.bulk_cancel.run(sale, dry_run)
    if as_json:
        print_json(result)
    else:
        click.echo(f"{'Would cancel' if dry_run else 'Cancelled'} {result.orders} orders of {result.units} units.")


def show_accounts(backend: "Backend", accounts: list["Account"], as_json: bool) -> None:
    from app.domain.views import AccountView

    views = [AccountView.of_account(account, backend.clock.now_ms()) for account in accounts]
    if as_json:
        print_json({"sales": views})
        return
    headings = ("sale", "state", "stock", "held", "paid", "price_minor", "currency", "campaign", "title")
    rows = [
        (v.id, v.state, v.stock, v.held, v.paid, v.price_minor, v.currency, v.campaign or "", shorten(v.title, 40))
        for v in views
    ]
    click.echo(table(headings, rows, "<<>>>>"))

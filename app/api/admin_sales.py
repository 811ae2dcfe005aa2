"""An admin's calls on sales and campaigns."""

from msgspec import Struct

from app.api.answer import Answer, json_answer
from app.api.call import Call
from app.api.endpoint import Api
from app.api.sales import CampaignQuery
from app.domain.sales import Account, SaleForm
from app.domain.views import AccountView
from app.services.audit import Report
from app.services.bulk_cancel import Cancelled

api = Api("admin_sales")


class AccountList(Struct):
    sales: list[AccountView]


class CampaignReport(Struct):
    ok: bool
    sales: list[Report]


class CancelForm(Struct, forbid_unknown_fields=True):
    dry_run: bool


@api.handles("GET /admin/v1/sales", "admin", {200: AccountList})
def list_accounts(call: Call, query: CampaignQuery) -> Answer:
    """List every sale, or a campaign's."""
    accounts = call.backend.accounts.all(query.campaign)
    return json_answer(AccountList([_view(call, account) for account in accounts]))


@api.handles("GET /admin/v1/sales/<sale_id>", "admin", {200: AccountView})
def get_account(call: Call, sale_id: str) -> Answer:
    """Read a sale's terms and stored counts."""
    return json_answer(_view(call, call.backend.accounts.get(sale_id)))


@api.handles("PUT /admin/v1/sales/<sale_id>", "admin", {200: AccountView, 201: AccountView})
def put_sale(call: Call, sale_id: str, body: SaleForm) -> Answer:
    """Create a sale or replace its terms. `stock` is the total, so repeating the call gives nothing back."""
    created = call.backend.sales.put(body.to_sale(sale_id))
    return json_answer(_view(call, call.backend.accounts.get(sale_id)), 201 if created else 200)


@api.handles("POST /admin/v1/sales/<sale_id>/pause", "admin", {200: AccountView})
def pause_sale(call: Call, sale_id: str) -> Answer:
    """Take no new orders. Replays, payments and cancels go on."""
    return json_answer(_view(call, call.backend.sales.pause(sale_id, True)))


@api.handles("POST /admin/v1/sales/<sale_id>/resume", "admin", {200: AccountView})
def resume_sale(call: Call, sale_id: str) -> Answer:
    """End a pause."""
    return json_answer(_view(call, call.backend.sales.pause(sale_id, False)))


@api.handles("POST /admin/v1/sales/<sale_id>/end", "admin", {200: AccountView})
def end_sale(call: Call, sale_id: str) -> Answer:
    """End a sale now. Its holds run out as usual."""
    return json_answer(_view(call, call.backend.sales.end(sale_id)))


@api.handles("POST /admin/v1/sales/<sale_id>/cancel-unpaid", "admin", {200: Cancelled})
def cancel_unpaid(call: Call, sale_id: str, body: CancelForm) -> Answer:
    """Cancel all of a sale's unpaid orders, or only count them."""
    return json_answer(call.backend.bulk_cancel.run(sale_id, body.dry_run))


@api.handles("GET /admin/v1/sales/<sale_id>/audit", "admin", {200: Report})
def audit_sale(call: Call, sale_id: str) -> Answer:
    """Check that a sale's units and money add up."""
    return json_answer(call.backend.audit.check(sale_id))


@api.handles("POST /admin/v1/sales/<sale_id>/repair", "admin", {200: Report})
def repair_sale(call: Call, sale_id: str) -> Answer:
    """Audit a sale, and mend what has drifted."""
    return json_answer(call.backend.audit.repair(sale_id))


@api.handles("POST /admin/v1/campaigns/<campaign>/pause", "admin", {200: AccountList})
def pause_campaign(call: Call, campaign: str) -> Answer:
    """Pause each sale of a campaign."""
    return _pause_all(call, campaign, True)


@api.handles("POST /admin/v1/campaigns/<campaign>/resume", "admin", {200: AccountList})
def resume_campaign(call: Call, campaign: str) -> Answer:
    """Resume each sale of a campaign."""
    return _pause_all(call, campaign, False)


@api.handles("GET /admin/v1/campaigns/<campaign>/audit", "admin", {200: CampaignReport})
def audit_campaign(call: Call, campaign: str) -> Answer:
    """Audit each sale of a campaign."""
    reports = [call.backend.audit.check(sale_id) for sale_id in call.backend.sales.ids(campaign=campaign)]
    return json_answer(CampaignReport(all(report.ok for report in reports), reports))


def _pause_all(call: Call, campaign: str, paused: bool) -> Answer:
    sales = call.backend.sales
    accounts = sales.pause_all(sales.ids(campaign=campaign), paused)
    return json_answer(AccountList([_view(call, account) for account in accounts]))


def _view(call: Call, account: Account) -> AccountView:
    return AccountView.of_account(account, call.backend.clock.now_ms())

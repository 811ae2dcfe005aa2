"""The pages that anyone may read."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from app.api.answer import Answer, public_answer
from app.api.call import Call
from app.api.endpoint import Api
from app.domain.times import to_moment
from app.domain.views import SaleView

api = Api("sales")


class CampaignQuery(Struct):
    campaign: Annotated[str, Meta(max_length=64)] | None = None


class SaleList(Struct):
    sales: list[SaleView]
    server_time: datetime | None


@api.handles("GET /v1/sales/<sale_id>", "anyone", {200: SaleView, 304: None})
def get_sale(call: Call, sale_id: str) -> Answer:
    """Read a sale and its remaining stock."""
    return public_answer(call.backend.storefront.page(sale_id))


@api.handles("GET /v1/sales", "anyone", {200: SaleList, 304: None})
def list_sales(call: Call, query: CampaignQuery) -> Answer:
    """List a campaign's sales, or all that are not finished."""
    sales = call.backend.storefront.campaign(query.campaign)
    return public_answer(SaleList(sales, to_moment(call.backend.clock.now_ms())), identity=sales)

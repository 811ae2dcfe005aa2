"""An admin purges a test sale."""

from app.api.answer import Answer, json_answer
from app.api.call import Call
from app.api.endpoint import Api
from app.services.purge import Purged

api = Api("admin_purge")


@api.handles("DELETE /admin/v1/sales/<sale_id>", "admin", {200: Purged, 202: Purged})
def purge_sale(call: Call, sale_id: str) -> Answer:
    """Remove a test sale with its orders, payments, events and rules: 200 once it is gone, 202 to call again."""
    purged = call.backend.purge.run(sale_id)
    return json_answer(purged, 200 if purged.done else 202)

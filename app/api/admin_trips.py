"""An admin reads the levels' past."""

from app.api.answer import Answer, json_answer
from app.api.call import Call
from app.api.endpoint import Api
from app.services.trips import Timeline

api = Api("admin_trips")


@api.handles("GET /admin/v1/trips", "admin", {200: Timeline})
def get_trips(call: Call) -> Answer:
    """List each level's latest trips and recoveries, as the keeper saw them."""
    return json_answer(call.backend.trips.timeline())

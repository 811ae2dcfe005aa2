"""An admin's calls on the three levels: see their state, and change their rules."""

from typing import Annotated

from msgspec import Meta, Struct

from app.api.answer import Answer, json_answer
from app.api.call import Call
from app.api.endpoint import Api
from app.domain.rule_forms import BreakerForm, CircuitForm, ExpiryForm, LimitForm
from app.domain.rules import Change, Rules
from app.domain.sales import Name
from app.services.levels import Overview

api = Api("admin_rules")


class SaleQuery(Struct):
    sale: Name | None = None


class ChangeQuery(Struct):
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class ChangeList(Struct):
    changes: list[Change]


@api.handles("GET /admin/v1/levels", "admin", {200: Overview})
def get_levels(call: Call) -> Answer:
    """Show the state of each level, why it tripped, the hottest keys, and every live process."""
    return json_answer(call.backend.levels.overview())


@api.handles("GET /admin/v1/rules", "admin", {200: Rules})
def get_rules(call: Call) -> Answer:
    """Read the rules in force."""
    return json_answer(call.backend.rulebook.latest())


@api.handles("GET /admin/v1/changes", "admin", {200: ChangeList})
def list_changes(call: Call, query: ChangeQuery) -> Answer:
    """List changes to the rules, newest first, each with its old value."""
    return json_answer(ChangeList(call.backend.rulebook.changes(query.limit)))


@api.handles("PUT /admin/v1/limits/<name>", "admin", {200: Rules})
def put_limit(call: Call, name: str, body: LimitForm) -> Answer:
    """Set the limit `entry`, `orders`, `buyer` or `ip`, for all sales or for one."""
    return json_answer(call.backend.controls.set_limit(name, body))


@api.handles("DELETE /admin/v1/limits/<name>", "admin", {200: Rules})
def delete_limit(call: Call, name: str, query: SaleQuery) -> Answer:
    """Put a limit back to its default."""
    return json_answer(call.backend.controls.remove_limit(name, query.sale))


@api.handles("PUT /admin/v1/circuit", "admin", {200: Rules})
def put_circuit(call: Call, body: CircuitForm) -> Answer:
    """Turn buyers away, from all sales or from one, or let them in again."""
    return json_answer(call.backend.controls.set_circuit(body))


@api.handles("PUT /admin/v1/breakers/<name>", "admin", {200: Rules})
def put_breaker(call: Call, name: str, body: BreakerForm) -> Answer:
    """Force the breaker `mysql` or `redis` open or closed, or leave it to itself."""
    return json_answer(call.backend.controls.force_breaker(name, body.state))


@api.handles("PUT /admin/v1/expiry", "admin", {200: Rules})
def put_expiry(call: Call, body: ExpiryForm) -> Answer:
    """Freeze the expiry of all holds, or let it run again."""
    return json_answer(call.backend.controls.freeze_expiry(body.frozen))


@api.handles("PATCH /admin/v1/tuning", "admin", {200: Rules})
def patch_tuning(call: Call, body: dict[str, float | int | None]) -> Answer:
    """Set some of the levels' thresholds. `null` restores a default."""
    return json_answer(call.backend.controls.tune(body))

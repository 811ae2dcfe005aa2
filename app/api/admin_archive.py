"""An admin's calls on the archive of messages that could not be stored."""

from typing import Annotated

from msgspec import Meta, Struct

from app.api.answer import Answer, json_answer
from app.api.call import Call
from app.api.endpoint import Api
from app.services.archive import ArchivedView, Replayed

api = Api("admin_archive")


class ArchiveQuery(Struct):
    after: Annotated[int, Meta(ge=0, le=2**62)] = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    resolved: bool = False


class ArchiveList(Struct):
    entries: list[ArchivedView]


@api.handles("GET /admin/v1/archive", "admin", {200: ArchiveList})
def list_archive(call: Call, query: ArchiveQuery) -> Answer:
    """List what is waiting for a replay, and with `resolved` also what was stored in the end."""
    return json_answer(ArchiveList(call.backend.archive.page(query.after, query.limit, query.resolved)))


@api.handles("GET /admin/v1/archive/<int:entry_id>", "admin", {200: ArchivedView})
def inspect_archived(call: Call, entry_id: int) -> Answer:
    """Read one entry with its message."""
    return json_answer(call.backend.archive.inspect(entry_id))


@api.handles("POST /admin/v1/archive/replay", "admin", {200: Replayed})
def replay_archive(call: Call) -> Answer:
    """Try every unresolved entry again."""
    return json_answer(call.backend.archive.replay())


@api.handles("POST /admin/v1/archive/<int:entry_id>/replay", "admin", {200: Replayed})
def replay_archived(call: Call, entry_id: int) -> Answer:
    """Try one entry again."""
    return json_answer(call.backend.archive.replay(entry_id))


@api.handles("POST /admin/v1/archive/<int:entry_id>/dismiss", "admin", {200: ArchivedView})
def dismiss_archived(call: Call, entry_id: int) -> Answer:
    """Take an undecodable message off the list."""
    return json_answer(call.backend.archive.dismiss(entry_id))

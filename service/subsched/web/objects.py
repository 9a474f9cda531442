"""One object, as the scheduler holds it."""

import msgspec
from starlette.exceptions import HTTPException

from subsched.model.api import HeldObject
from subsched.model.names import quoted
from subsched.runtime.service import Service
from subsched.web.fleets import fleet_named, warm_engine
from subsched.web.queries import Keyed


class _Envelope(msgspec.Struct):
    kind: str | None = None  # an object has one, and a watch event does not
    object: msgspec.Raw = msgspec.Raw()


class Objects:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def get_object(self, query: Keyed) -> HeldObject:
        """Show the version of an object that is in force, whole, and say if a later one was refused."""
        fleet = fleet_named(self._service, query.fleet)
        source, refused = warm_engine(fleet).state.store.objects.entries.get(query.key), fleet.refusals.get(query.key)
        if source is None:
            cause = f": its latest update was refused: {refused.cause}" if refused else ""
            raise HTTPException(404, f"no object {quoted(query.key)}{cause}")
        envelope = msgspec.json.decode(source, type=_Envelope)
        return HeldObject(query.key, msgspec.Raw(source) if envelope.kind else envelope.object, refused)

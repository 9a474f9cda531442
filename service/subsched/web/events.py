"""Taking events over HTTP, in embedded mode."""

import anyio
from starlette.exceptions import HTTPException

from subsched.model.api import EventBatch, Receipt, Refusal
from subsched.model.decode import decode_record
from subsched.model.errors import InvalidInput
from subsched.runtime.bridging import BridgeError
from subsched.runtime.ports import Message, Topic
from subsched.runtime.service import Service
from subsched.web import audit
from subsched.web.fleets import check_leading, fleet_named
from subsched.web.paging import OBJECTS_PER_TURN, in_turns
from subsched.web.queries import Posting

WAIT_SECONDS = 30.0
MAX_LOGGED_KEYS = 10


class Events:
    def __init__(self, service: Service, *, embedded: bool) -> None:
        self._service = service
        self._embedded = embedded

    def check_taken(self) -> None:
        if not self._embedded:
            raise HTTPException(409, "this service reads its events from Kafka: send them there")

    async def post_events(self, query: Posting, body: EventBatch) -> Receipt:
        """Send events to an embedded service. One that is refused does not hold back the others."""
        fleet = fleet_named(self._service, query.fleet)
        if fleet.bridge:
            check_leading(fleet)
        messages: list[Message] = []
        first_keys: list[str] = []
        receipt = Receipt(accepted=0, skipped=0, refused=[])
        async for documents in in_turns(enumerate(body.events), OBJECTS_PER_TURN):
            for index, document in documents:
                try:
                    events = decode_record(None, bytes(document))
                    unstored = [one for one in events if not (fleet.bridge and await fleet.bridge.store(one))]
                except InvalidInput as error:
                    receipt.refused.append(Refusal(index, str(error)))
                    continue
                except BridgeError as error:
                    raise HTTPException(503, str(error)) from None
                messages += (Message(event.key.encode(), event.source) for event in unstored)
                receipt.accepted += len(events)
                first_keys += (event.key for event in events[: MAX_LOGGED_KEYS - len(first_keys)])
                receipt.skipped += not events
        async with fleet.log.producer() as producer:
            await producer.send(messages)
        audit.note(fleet=fleet.name, accepted=receipt.accepted, refused=len(receipt.refused), keys=first_keys)
        if query.wait:
            with anyio.move_on_after(WAIT_SECONDS) as waiting:
                await fleet.committed(await fleet.log.end_offsets(Topic.EVENTS))
            if waiting.cancelled_caught:
                raise HTTPException(504, f"the events were taken, but not decided on within {WAIT_SECONDS:g} s")
        return receipt

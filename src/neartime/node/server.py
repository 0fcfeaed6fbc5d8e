"""From the text of a message to the text of its reply."""

import codecs
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from neartime.model.errors import InputError, suggest
from neartime.node import messages
from neartime.node.assigner import Assigner, Reply, Reports
from neartime.node.framing import Framer
from neartime.node.messages import MALFORMED, NOT_SUPPORTED, Refusal

_HANDLERS: dict[str, tuple[type, Callable[[Assigner, Any, Reports], Reply | None]]] = {
    "init": (messages.Init, Assigner.init),
    "submit_job": (messages.SubmitJob, Assigner.submit_job),
    "update_data_location": (messages.UpdateDataLocation, Assigner.update_data_location),
    "job_done": (messages.JobDone, Assigner.job_done),
}


def replies(chunks: Iterable[bytes], assigner: Assigner) -> Iterator[str]:
    """Each reply comes before the next chunk is asked for."""
    conversation = _Conversation(assigner)
    for message in _framed(chunks):
        if (reply := conversation.answer(message)) is not None:
            yield json.dumps(reply)


def _framed(chunks: Iterable[bytes]) -> Iterator[str | InputError]:
    framer = Framer()
    # Bytes that are not UTF-8 pass as surrogates, to be refused with the message that has them.
    for text in codecs.iterdecode(chunks, "utf-8-sig", "surrogateescape"):
        yield from framer.feed(text)
    yield from framer.close()


class _Conversation:
    def __init__(self, assigner: Assigner) -> None:
        self.assigner = assigner
        # An unreadable message is answered in the manner of the one before it.
        self.envelope: Reply | None = {"src": "scheduler", "dest": "client"}

    def answer(self, text: str | InputError) -> Reply | None:
        body: dict[str, Any] = {}
        try:
            if isinstance(text, InputError):
                raise text
            body = self._unwrap(msgspec.json.decode(text, type=dict))
            reply = self._handle(body)
        except UnicodeError:
            reply = {"type": "error", "code": MALFORMED, "text": "the message is not UTF-8"}
        except (InputError, msgspec.DecodeError) as error:
            code = error.code if isinstance(error, Refusal) else MALFORMED
            reply = {"type": "error", "code": code, "text": str(error)}
        if reply is None:
            return None
        if "msg_id" in body:
            reply = {"type": reply["type"], "in_reply_to": body["msg_id"]} | reply
        return reply if self.envelope is None else self.envelope | {"body": reply}

    def _unwrap(self, message: dict[str, Any]) -> dict[str, Any]:
        if "type" in message or not message.keys() & {"src", "dest", "body"}:
            self.envelope = None if "type" in message else self.envelope
            return message
        self.envelope = {
            "src": message.get("dest", "scheduler"),
            "dest": message.get("src", "client"),
        }
        body = message.get("body")
        if not isinstance(body, dict):
            raise InputError("the message needs a body that is an object")
        return body

    def _handle(self, body: dict[str, Any]) -> Reply | None:
        kind = body.get("type")
        if not isinstance(kind, str):
            raise InputError("the body needs a type that is a string")
        if kind not in _HANDLERS:
            kind = kind[:80]
            raise Refusal(NOT_SUPPORTED, f"unknown type {kind!r}. {suggest(kind, _HANDLERS)}")
        schema, handle = _HANDLERS[kind]
        return handle(self.assigner, msgspec.convert(body, schema), messages.utilisations(body))

"""What both halves of OpenAI's API share: models, what a client asks of one, and the form of an error."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, ConfigDict

from firstword.serve.connection import Service
from firstword.serve.options import stream_options
from firstword.serve.scheduler import Lane
from firstword.serve.settings import MAX_MESSAGE_BYTES, Refusal

_ERROR_TYPES = {"internal": "server_error", "stopping": "server_error", "full": "rate_limit_error"}


class Transcription(BaseModel):
    """What a client asks of the recogniser. Other fields, such as `prompt` and `temperature`, are ignored."""

    model_config = ConfigDict(str_max_length=MAX_MESSAGE_BYTES)

    model: str | None = None
    language: str | None = None
    languages: list[str] | None = None
    keywords: list[str] | None = None

    @property
    def one_language(self) -> str | None:
        """With several, the model is left to tell them apart."""
        if self.languages:
            return self.languages[0] if len(self.languages) == 1 else None
        return self.language

    def options(self, service: Service, lane: Lane, endpoint_s: float | None = None) -> dict[str, Any]:
        options = stream_options(lane, service.settings, self.keywords or (), self.one_language, endpoint_s)
        return options if self.one_language or not self.languages else options | {"language": None}


def recognizer_for(service: Service, name: str | None) -> Lane:
    """The recogniser of this name. Clients mostly name one of OpenAI's, and get the first."""
    if not (lanes := service.scheduler.recognizers):
        raise Refusal("no-model", "this server has no recogniser", "model")
    return next((lane for lane in lanes if lane.name == name), lanes[0])


def list_models(service: Service) -> dict[str, Any]:
    facts = {"object": "model", "created": 0, "owned_by": "firstword"}
    return {"object": "list", "data": [{"id": lane.name} | facts for lane in service.scheduler.recognizers]}


def error_of(refusal: Refusal) -> dict[str, Any]:
    kind = _ERROR_TYPES.get(refusal.code, "invalid_request_error")
    return {"message": str(refusal), "type": kind, "param": refusal.field, "code": refusal.code}

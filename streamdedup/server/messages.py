"""The request and response bodies, and the handler of each operation."""

from codecs import BOM_UTF8
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NamedTuple

import msgspec
from starlette.exceptions import HTTPException

from streamdedup.api.detector import Detector
from streamdedup.connectors.memory import Record
from streamdedup.core.documents import InvalidRecordError
from streamdedup.core.results import Id, Result
from streamdedup.parser.decoders.json import decode_json

MAX_DOCUMENTS_PER_REQUEST = 10_000  # all of a request's results are in memory at once
_SYNTAX_REMEDY = "send one value, which may be an array"

DocumentsBody = str | dict[str, Any] | list[Any]


class Forgetting(msgspec.Struct, forbid_unknown_fields=True):
    """One id or an array of ids. If the state has scope fields, `scope` has a value for each."""

    ids: Id | list[Id]
    scope: Id | list[Id] = []


class Forgotten(msgspec.Struct):
    """The number of the requested ids that were in the state."""

    forgotten: int


class Health(msgspec.Struct):
    """The state was reachable at the last check."""

    status: str = "ok"


class Problem(msgspec.Struct):
    """The cause of an error, and its remedy."""

    error: str


def add_documents(detector: Detector, documents: DocumentsBody) -> Result | list[Result]:
    """Compare one document or an array with all earlier documents, and store them."""
    return _process_documents(detector.add, documents)


def check_documents(detector: Detector, documents: DocumentsBody) -> Result | list[Result]:
    """Compare one document or an array with the stored documents only, and store nothing."""
    return _process_documents(detector.check, documents)


def forget_ids(detector: Detector, request: Forgetting) -> Forgotten:
    """Remove every revision of the given ids."""
    return Forgotten(detector.forget(_to_bounded_list(request.ids), request.scope))


class Operation(NamedTuple):
    """A POST route. The docstring of `handler` is its OpenAPI summary."""

    name: str  # public: the URL path and the operationId
    handler: Callable[[Detector, Any], Any]
    request_type: Any
    response_type: Any


OPERATIONS = (
    Operation("add", add_documents, DocumentsBody, Result | list[Result]),
    Operation("check", check_documents, DocumentsBody, Result | list[Result]),
    Operation("forget", forget_ids, Forgetting, Forgotten),
)


def decode_body(body: bytes, request_type: Any) -> Any:
    """Decode the JSON `body` as `request_type`. Raise `HTTPException` (400) if it is invalid."""
    try:
        value = decode_json(body.removeprefix(BOM_UTF8), "the body", _SYNTAX_REMEDY)
        return msgspec.convert(value, request_type)
    except InvalidRecordError as error:
        message = str(error)
    except (msgspec.ValidationError, UnicodeError) as error:  # the latter for a lone surrogate
        message = f"the body has the wrong shape ({str(error)[:200]}): see /openapi.json"
    raise HTTPException(HTTPStatus.BAD_REQUEST, message)


def _process_documents(
    process_records: Callable[[list[Record]], list[Result]], documents: DocumentsBody
) -> Result | list[Result]:
    """Return one result or a list, matching `documents`. A single rejected one raises 422."""
    results = process_records(_to_bounded_list(documents))
    if isinstance(documents, list):
        return results
    if results[0].status == "rejected":
        raise HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, results[0].reason)
    return results[0]


def _to_bounded_list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        return [value]
    if len(value) > MAX_DOCUMENTS_PER_REQUEST:
        raise HTTPException(
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            f"the array has over {MAX_DOCUMENTS_PER_REQUEST:,} items: send it in parts",
        )
    return value

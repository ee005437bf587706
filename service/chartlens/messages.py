"""What an operation takes, and what it gives if that is a file."""

from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from .errors import InputError, explain

Model = TypeVar("Model", bound=BaseModel)
Fields = dict[str, Any]
Reason = Annotated[str, StringConstraints(strip_whitespace=True, min_length=3, max_length=1000)]
PatientName = Annotated[str, Field(min_length=1, max_length=600, description="As results give it.")]
Position = Annotated[int, Field(ge=0, lt=2**63)]
MEDIA_TYPES = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "parquet": "application/vnd.apache.parquet",
    "jsonl": "application/x-ndjson",
    "json": "application/fhir+json",
    "ndjson": "application/fhir+ndjson",
}


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Paged(Request):
    after: Position = Field(default=0, description="The previous page's `next`.")
    limit: int = Field(default=50, ge=1, le=500)

    def next_of(self, total: int) -> int | None:
        """Where `after` counts items."""
        return self.after + self.limit if self.after + self.limit < total else None


class Download(NamedTuple):
    suffix: str  # of a file's name
    chunks: Iterator[bytes]

    @property
    def media_type(self) -> str:
        return MEDIA_TYPES[self.suffix]


def validated(kind: type[Model], fields: Fields, origin: str = "") -> Model:
    """A mistake is named by its `origin` and its field, and never quoted."""
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        problems = explain(error.errors())
        raise InputError(f"{origin}: {problems}" if origin else problems) from None

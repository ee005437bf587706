"""What an operation takes, and what it gives if that is a file."""

from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

Fields = dict[str, Any]
Reason = Annotated[str, StringConstraints(strip_whitespace=True, min_length=3, max_length=1000)]
PatientName = Annotated[str, Field(min_length=1, max_length=600, description="As results give it.")]
Position = Annotated[int, Field(ge=0, lt=2**63)]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Paged(Request):
    after: Position = Field(default=0, description="The previous page's `next`.")
    limit: int = Field(default=50, ge=1, le=500)

    def next_of(self, total: int) -> int | None:
        """Where `after` counts items."""
        return self.after + self.limit if self.after + self.limit < total else None


class Download(NamedTuple):
    media_type: str
    chunks: Iterator[bytes]

"""Who is acting, and what they may do."""

from dataclasses import dataclass
from typing import Literal

from .errors import ForbiddenError

Role = Literal["submitter", "analyst", "reader", "auditor", "admin", "monitor"]
EVERY_COHORT = "*"


@dataclass(frozen=True)
class Actor:
    """Tokens of one name are one actor, so a renewed token sees the same batches."""

    name: str
    roles: frozenset[str]
    cohorts: frozenset[str] = frozenset()  # those that an analyst may see

    def require(self, *roles: Role) -> None:
        if self.roles.isdisjoint(roles):
            raise ForbiddenError(f"this needs the role {' or '.join(roles)}")

    def sees(self, cohort: str) -> bool:
        return "analyst" in self.roles and not self.cohorts.isdisjoint({cohort, EVERY_COHORT})

    def require_cohort(self, cohort: str) -> None:
        self.require("analyst")
        if not self.sees(cohort):
            raise ForbiddenError("this analyst is limited to other cohorts")


SCHEDULER = Actor("(scheduler)", frozenset({"submitter"}))

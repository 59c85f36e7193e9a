"""The replacement for a member of the user's own `Enum`, since loading never imports a class.

It is equal to the saved label and has the same hash, so either works as a dictionary key.
"""

from dataclasses import dataclass
from enum import Enum
from typing import Any


@dataclass(frozen=True, eq=False, repr=False)
class Member:
    """A member of an `Enum`."""

    kind: str
    name: str
    value: Any

    @classmethod
    def of(cls, member: "Enum | Member") -> "Member":
        if isinstance(member, Member):
            return member
        return cls(type(member).__name__, member.name, member.value)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Enum | Member):
            return NotImplemented
        other = Member.of(other)
        return (self.kind, self.name) == (other.kind, other.name)

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return f"{self.kind}.{self.name}"

    def __repr__(self) -> str:
        return f"<{self}: {self.value!r}>"

"""What bellmark raises and warns of."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

_MOST_CANDIDATES = 50_000  # Comparing spellings takes microseconds each; a refusal must be prompt.


class BellmarkError(Exception):
    """A refusal. Its message says where, what was found and what to do."""


class ModelError(BellmarkError):
    """A model, or the file that holds it, is not a valid decision problem."""


class ConvergenceWarning(UserWarning):
    """A solver proved a wider error bound than was asked for."""


def suggestion(typed: object, known: Iterable[object]) -> str:
    """Return " Did you mean 'x'?" for the known name nearest in spelling, or "" if none is near."""
    by_spelling = {str(name).casefold(): name for name in islice(known, _MOST_CANDIDATES)}
    close = get_close_matches(str(typed).casefold(), by_spelling, n=1)
    return f" Did you mean {by_spelling[close[0]]!r}?" if close else ""

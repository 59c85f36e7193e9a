"""The searchers, for finding one by name."""

from bellmark.core.plan import Searcher

SEARCHERS: tuple[type[Searcher], ...] = ()

"""Recognising a DataFrame without importing its library."""


def is_dataframe(thing: object) -> bool:
    """Tell whether this is one from pandas or Polars. A Series has no `pivot`."""
    return hasattr(type(thing), "pivot")  # An instance's `__getattr__` may raise anything.

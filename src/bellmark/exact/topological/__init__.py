"""Totals solved one strongly connected component at a time, downstream first."""

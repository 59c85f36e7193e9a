"""Solving and evaluating a known model, with proved error bounds."""

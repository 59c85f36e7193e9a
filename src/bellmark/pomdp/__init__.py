"""Solving partially observable models, with proved lower and upper bounds."""

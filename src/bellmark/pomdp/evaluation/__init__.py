"""Evaluating policies in partially observed models."""

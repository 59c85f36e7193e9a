"""Requests that name their features and bring their own arms: checking, learning and serving."""

"""Optimising under limits on measures, by Lagrangian relaxation and column generation."""

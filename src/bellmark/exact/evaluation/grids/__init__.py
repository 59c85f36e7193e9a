"""Estimates of what a grid costs in accuracy: between its nodes, and at its ends."""

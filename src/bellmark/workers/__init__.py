"""Executors: the cores of this machine, and a Ray cluster."""

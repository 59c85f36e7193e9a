"""Choosing among arms: in simulation, in a live system and from logs."""

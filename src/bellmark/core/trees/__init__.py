"""Policies that are small decision trees."""

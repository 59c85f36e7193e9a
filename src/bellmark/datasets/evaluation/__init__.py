"""Estimating a policy's return from a dataset, by fitted Q evaluation."""

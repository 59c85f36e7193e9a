"""Deep reinforcement learning. This is the only package that imports JAX."""

"""Learning action values and policies from samples, one table entry at a time."""

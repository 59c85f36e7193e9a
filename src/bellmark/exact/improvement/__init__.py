"""Safe policy improvement: changing a baseline policy only where a log supports it."""

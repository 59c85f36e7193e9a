"""The search for a small decision tree with little regret."""

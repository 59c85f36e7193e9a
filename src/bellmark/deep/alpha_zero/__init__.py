"""AlphaZero's network, and how it is trained. The games come from `search`, through `verbs`."""

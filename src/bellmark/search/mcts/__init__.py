"""Monte Carlo tree search: one tree, for rollouts and for evaluators, for games and for models."""

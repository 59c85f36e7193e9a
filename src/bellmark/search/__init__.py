"""Search in games and models: alpha-beta, Monte Carlo tree search and self-play."""

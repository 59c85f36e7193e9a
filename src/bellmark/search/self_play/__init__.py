"""Self-play: a network plays many games against itself at once, to make training examples."""

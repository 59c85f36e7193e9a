"""The distribution of an episode's return in a model: enumerated, or else simulated."""

"""Building a model on a grid, from functions of states that have real parts."""

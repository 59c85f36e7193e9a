"""Chess: its rules, an evaluation, its notations and the UCI protocol."""

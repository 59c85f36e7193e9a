"""AlphaZero (Silver et al., 2018) with Gumbel search, and defaults that suit a few cores."""

from bellmark.core.learning.registry import Algorithm
from bellmark.core.learning.schedule import Schedule
from bellmark.core.learning.settings import setting


class AlphaZero(Algorithm, name="alphazero"):
    """Learn a game by self-play: a network guides a tree search, and learns from what it finds."""

    family = "self-play"

    simulations: int | None = setting(
        None,
        "Simulations in a full search. By default 16, or 64 in a short game.",
        at_least=2,
        at_most=100_000,
    )
    full_searches: float = setting(
        1.0,
        "Fraction of moves that get a full search and are trained on. Others get a quarter.",
        at_least=0.01,
        at_most=1,
    )
    channels: int = setting(32, "Filters in each convolution.", at_least=1, at_most=1024)
    blocks: int | None = setting(
        None,
        "Residual blocks, of two convolutions. By default 2 to 6, by the board's size.",
        at_least=0,
        at_most=100,
    )
    games: int | None = setting(
        None,
        "Self-play games per round. By default, 3,000 moves or more.",
        at_least=1,
        at_most=10**6,
    )
    shards: int = setting(
        2, "Parallel self-play jobs, on cores or a cluster.", at_least=1, at_most=10**4
    )
    exploration: float = setting(1.4, "The PUCT exploration constant, below the root.", at_least=0)
    noise: float = setting(1.0, "Scale of the Gumbel noise at the root.", at_least=0, at_most=1)
    exploring_moves: int | None = setting(
        None,
        "Moves sampled at temperature 1. By default, two thirds of a random game's length.",
        at_least=0,
        at_most=500,
    )
    random_openings: float | None = setting(
        None,
        "Fraction of games that open with random moves. By default half, or all in a short game.",
        at_least=0,
        at_most=1,
    )
    trace_decay: float = setting(
        0.9, "TD lambda of value targets: 0 is the search, 1 the result.", at_least=0, at_most=1
    )
    window: int | None = setting(
        None, "Replay buffer size. By default 100,000, within 256 MB.", at_least=1, at_most=10**9
    )
    passes: float | None = setting(
        None,
        "Epochs over self-play positions. By default 2, or 8 in a short game.",
        above=0,
        at_most=1000,
    )
    record_passes: float = setting(10.0, "Epochs over recorded games.", above=0, at_most=10**4)
    batch_size: int = setting(128, "Positions in a minibatch.", at_least=1, at_most=2**16)
    step_size: float | Schedule = setting(2e-3, "The learning rate.", above=0)
    weight_decay: float = setting(0.03, "Decoupled weight decay, as in AdamW.", at_least=0)

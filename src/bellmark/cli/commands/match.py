"""`bellmark match`: measure which of two players is stronger."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from bellmark.cli.options import games as shared
from bellmark.cli.options.folders import CustomAlgorithm
from bellmark.cli.options.problem import Json
from bellmark.cli.output.printing import number, print_fields, print_json

if TYPE_CHECKING:
    from bellmark.core.results.scores import Scores

PlayerText = Annotated[
    str, Argument(help='A searcher, as in "mcts:simulations=500", a trained run, or random.')
]


def command(
    game: shared.GameName,
    first: PlayerText,
    second: Annotated[
        str | None, Argument(help="Likewise. Optional in a game of one player.")
    ] = None,
    games: Annotated[
        int, Option(metavar="N", help="The number of games: even, if there are two players.")
    ] = 100,
    openings: Annotated[
        int | None, Option(metavar="N", help="Random opening moves for each pair of games.")
    ] = None,
    seed: shared.Seed = None,
    parameters: shared.Parameters = None,
    as_json: Json = False,
    algorithm: CustomAlgorithm = None,
) -> None:
    """Play a match, and estimate the Elo difference between two players, or mean scores."""
    from bellmark.api.match import match
    from bellmark.core.results.scores import Scores

    result = match(
        shared.load_game(game, parameters), first, second, games=games, seed=seed, openings=openings
    )
    if isinstance(result, Scores):
        _print_scores(result, as_json)
        return
    if as_json:
        names = "wins", "draws", "losses", "score", "interval", "elo", "elo_interval", "seed"
        print_json({name: getattr(result, name) for name in names})
        return
    (low, high), (least, most) = result.interval, result.elo_interval
    print_fields(
        {
            "Games": f"{result.wins} won, {result.draws} drawn and {result.losses} lost by {first}",
            "Score": f"{result.score:.1%} (95% interval {low:.1%} to {high:.1%})",
            "Elo": f"{result.elo:+.0f} ({least:+.0f} to {most:+.0f})",
            "Seed": result.seed,
        }
    )


def _print_scores(result: "Scores", as_json: bool) -> None:
    def parts(scores: "Scores") -> dict[str, object]:
        return {"mean": scores.mean, "interval": scores.interval, "scores": scores.scores}

    def estimate(mean: float, interval: tuple[float, float]) -> str:
        low, high = (number(end, 5) for end in interval)
        return f"{number(mean, 5)} (95% interval {low} to {high})"

    found = parts(result)
    fields = {
        "Games": f"{len(result.games):,}",
        "Mean score": estimate(result.mean, result.interval),
    }
    if (second := result.second) is not None:
        difference, interval = result.difference, result.difference_interval
        found |= {
            "second": parts(second),
            "difference": difference,
            "difference_interval": interval,
        }
        fields["Second player's"] = estimate(second.mean, second.interval)
        fields["Difference"] = estimate(difference, interval)
    if as_json:
        print_json(found | {"seed": result.seed})
    else:
        print_fields({**fields, "Seed": result.seed})

"""The built-in problems, by name."""

from collections.abc import Callable
from importlib import import_module
from inspect import Parameter, signature
from typing import Any, NamedTuple

from bellmark.core.errors import BellmarkError, suggestion
from bellmark.core.keywords import keyword_hint


class Entry(NamedTuple):
    """Where a problem is defined. Its module loads only when the problem is asked for."""

    module: str
    summary: str

    def builder(self, name: str) -> Any:
        """Return the module's function of the problem's name, with underscores for hyphens."""
        return vars(import_module(f"bellmark.problems.{self.module}"))[name.replace("-", "_")]


class GameEntry(Entry):
    def builder(self, name: str) -> Any:
        """Return the module's class that has the game's name."""
        members = vars(import_module(f"bellmark.games.{self.module}")).values()
        return next(it for it in members if isinstance(it, type) and vars(it).get("name") == name)


PROBLEMS = {
    "maze": Entry("grids", "Nine cells and a prize, small enough to solve by hand."),
    "gridworld": Entry("grids", "Russell and Norvig's slippery 4 × 3 world."),
    "treasure": Entry("grids", "A grid drawn as text, with blocks, treasure and danger."),
    "study": Entry("small", "How many tries it takes to understand."),
    "hunger": Entry("small", "Eat or don't, when hungry, full or starving."),
    "office": Entry("small", "A working day as a reward process with no choices."),
    "recycling-robot": Entry("small", "Search, wait or recharge as the battery runs down."),
    "cliff": Entry("grids", "Walk along a cliff, by the edge or at a safe distance."),
    "random-walk": Entry("small", "A walk between two ends, for learning to predict."),
    "blocking-maze": Entry("grids", "A maze whose gap moves, before or after the change."),
    "casino-a": Entry("casino", "Slot machines with different odds, each paying 1."),
    "casino-b": Entry("casino", "Slot machines where the longer odds pay more."),
    "robot": Entry("robot", "Eight moves on a map, with slip and a cost for bumps."),
    "inventory": Entry("inventory", "Order stock, with a lead time and lost sales."),
    "joint-replenishment": Entry("joint_replenishment", "Order three items, at one fixed cost."),
    "replacement": Entry("replacement", "Keep or replace a wearing bus engine."),
    "queue": Entry("queue", "Admit jobs and set service rates for queues in series."),
    "savings": Entry("savings", "Consume or save, with real wealth and a risky income."),
    "battery": Entry("battery", "Buy and sell electricity as its price varies through the day."),
    "tiger": Entry("hidden", "Listen for a hidden tiger before opening a door."),
    "inspection": Entry("hidden", "Run, inspect or repair a machine whose wear is hidden."),
    "rock-sample": Entry("rock_sample", "A rover checks rocks from afar, and samples the good."),
    "trading": Entry("trading.market", "Long, flat or short on daily prices, with trading costs."),
    "tic-tac-toe": GameEntry("tic_tac_toe", "Three in a row, on nine cells."),
    "connect-four": GameEntry("connect_four", "Four in a row, in seven columns of six."),
    "go": GameEntry("go.game", "Go from 5 × 5 to 19 × 19, with area scoring and superko."),
    "chess": GameEntry("chess.game", "Chess, with draws by repetition and the fifty-move rule."),
    "pig": GameEntry("pig", "Roll a die again or bank the total, in a race to 100."),
    "2048": GameEntry("twenty_forty_eight", "Slide and merge tiles, alone, as new ones appear."),
    "cooling": Entry("cooling", "Set a data hall's fans and chiller as load and weather vary."),
    "elevators": Entry(
        "elevators.environment", "Choose which of four cars answers each call, on ten floors."
    ),
}
GAMES = tuple(name for name, listed in PROBLEMS.items() if isinstance(listed, GameEntry))


def problem(name: str, **parameters: Any) -> Any:
    """Build a built-in problem. `bellmark problems` lists them.

    Besides its own parameters, a problem that is a model takes the keywords of every builder.
    An objective given here replaces the problem's own.
    """
    from bellmark.core.mdp import MDP
    from bellmark.models.options import Options
    from bellmark.problems.overrides import with_options
    from bellmark.problems.parameters import check_parameter

    build = _builder(name)
    declared = signature(build, eval_str=True)
    own = _own_parameters(build)
    takes_options = declared.return_annotation is MDP or "options" in declared.parameters
    arguments, options = {}, {}
    for key, value in parameters.items():
        if key in own:
            arguments[key] = check_parameter(f"{name}'s {key}", value, own[key].annotation)
        elif key in Options.__annotations__ and takes_options:
            options[key] = value
        else:
            shared = Options.__annotations__ if takes_options else {}
            hint, names = keyword_hint(key, [*own, *shared]), ", ".join(own) or "none"
            raise BellmarkError(f"{name} has no parameter {key!r}.{hint} It has {names}.")
    if not options or "options" in declared.parameters:
        return build(**arguments, **options)
    return with_options(build(**arguments), **options)


def listed_as(thing: Any) -> tuple[str, dict[str, Any]] | None:
    """Return the name and parameters of a built-in game, or None for anything else."""
    from bellmark.core.game.base import Game

    listed = thing.catalogue_entry() if isinstance(thing, Game) else None
    is_exact_class = listed and listed[0] in GAMES and type(thing) is _builder(listed[0])
    return listed if is_exact_class else None  # A subclass may have other rules.


def default_parameters(name: str) -> dict[str, Any]:
    return {key: own.default for key, own in _own_parameters(_builder(name)).items()}


def entry(name: str) -> Entry:
    if not isinstance(name, str) or name not in PROBLEMS:
        raise BellmarkError(
            f"There is no built-in problem {name!r}.{suggestion(name, PROBLEMS)} "
            f"The problems are {', '.join(PROBLEMS)}."
        )
    return PROBLEMS[name]


def _builder(name: str) -> Callable[..., Any]:
    build: Callable[..., Any] = entry(name).builder(name)
    return build


def _own_parameters(build: Callable[..., Any]) -> dict[str, Parameter]:
    declared = signature(build, eval_str=True).parameters
    return {key: own for key, own in declared.items() if own.kind is not Parameter.VAR_KEYWORD}

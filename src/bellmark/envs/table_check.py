"""Checking that an environment's transition table `P` describes what its `step` does."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple, NoReturn, Protocol, runtime_checkable

import gymnasium
from gymnasium import wrappers

from bellmark.core.errors import ModelError
from bellmark.core.labels import Label
from bellmark.core.learning.rewards import checked_reward
from bellmark.envs.opening import Environment, label_of, layers, name_of

# These observe or truncate an episode, and change no state, action or reward.
_HARMLESS_WRAPPERS = (
    gymnasium.Wrapper,
    wrappers.HumanRendering,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.TimeLimit,
)
# A `step` from one of these modules draws its outcome from the table.
_TRUSTED_MODULES = {
    "bellmark.envs.to_gymnasium",
    "gymnasium.envs.toy_text.cliffwalking",
    "gymnasium.envs.toy_text.frozen_lake",
    "gymnasium.envs.toy_text.taxi",
}
_TRIAL_STEPS = 20_000
_TRIAL_EPISODE_STEPS = 500
_TRIAL_RESETS = 200
# By Chernoff's bound, a correct table exceeds this with probability below 2 * exp(-30) = 2e-13.
_MAX_DIVERGENCE = 30.0


class Outcome(NamedTuple):
    """One entry of a table, in Gymnasium's order."""

    probability: float
    next_state: Label
    reward: float
    done: bool


Table = Mapping[Label, Mapping[Label, list[Outcome]]]


@runtime_checkable
class _HasTable(Protocol):
    P: Any


def table_holder(env: Environment) -> Environment:
    """Return the layer that has the table, after checking that no outer wrapper changes a step."""
    holder = next((layer for layer in layers(env) if isinstance(layer, _HasTable)), None)
    if holder is None:
        raise ModelError(
            f"{name_of(env)} has no transition table (an attribute P), so it cannot be solved "
            "exactly. Use learn or evaluate, which need none."
        )
    for layer in layers(env):
        if layer is holder:
            break
        if any(_may_alter(layer, method) for method in ("reset", "step")):
            _refuse(
                env,
                f"the wrapper {type(layer).__name__} can change observations, actions or rewards",
                "If it changes none of them, pass env.unwrapped.",
            )
    return holder


def check_steps(env: Environment, table: Table, start: Mapping[Label, float] | None) -> None:
    """Refuse an environment whose episodes contradict its table or its start distribution."""
    if getattr(env, "fickle_passenger", False) and getattr(env, "fickle_probability", 1) > 0:
        _refuse(
            env,
            "a fickle passenger changes destination, and the table leaves that out",
            "Make it with fickle_passenger=False.",
        )
    if all(method.__module__ in _TRUSTED_MODULES for method in (env.reset, env.step)):
        return
    if start is not None:
        seen = sample_starts(env)
        for state in seen.keys() | start.keys():
            where = f"starts in state {state!r}"
            _check_count(env, where, seen[state], seen.total(), start.get(state, 0.0))
    _check_frequencies(env, table, _explore(_private_copy(env), table))


def sample_starts(env: Environment) -> Counter[Label]:
    """Count the states in which a number of episodes begin."""
    trial = _private_copy(env)
    return Counter(label_of(trial.reset(seed=seed)[0]) for seed in range(_TRIAL_RESETS))


def _may_alter(wrapper: Environment, method: str) -> bool:
    function = getattr(getattr(wrapper, method), "__func__", None)
    return all(function is not getattr(kind, method) for kind in _HARMLESS_WRAPPERS)


def _private_copy(env: Environment) -> Environment:
    """Copy an environment, so that testing it changes neither its state nor its RNG."""
    shared: dict[int, Any] = {id(table): table for table in [vars(env).get("P")]}
    try:
        trial = deepcopy(env, shared)
    except Exception as error:
        raise ModelError(
            f"{name_of(env)} cannot be copied ({error}), so its table cannot be checked against "
            "`step` without disturbing it. Pass one that is newly made and does not render, "
            "or give the table to `from_function`."
        ) from error
    if trial.render_mode is not None:
        trial.unwrapped.render_mode = None
    return trial


def _explore(env: Environment, table: Table) -> dict[tuple[Label, Label], Counter[int]]:
    """Run episodes, and count for each pair tried how often each of its outcomes came up."""
    counts: dict[tuple[Label, Label], Counter[int]] = defaultdict(Counter)
    # Roughly the distance from a pair to a less visited one. Always taking the smallest
    # reaches distant states that a random walk would miss.
    distance: dict[Label, dict[Label, int]] = {}

    def options(state: Label) -> dict[Label, int]:
        if state not in distance:
            if not table.get(state):
                _refuse(env, f"an episode goes on in state {state!r}, for which it has no actions")
            distance[state] = dict.fromkeys(table[state], 0)
        return distance[state]

    state, elapsed = label_of(env.reset(seed=0)[0]), 0
    for _ in range(_TRIAL_STEPS):
        choices = options(state)
        action = min(choices, key=choices.__getitem__)
        observation, reward, done, truncated, _ = env.step(action)
        seen = Outcome(1.0, label_of(observation), checked_reward(reward), bool(done))
        position = _position(seen, table[state][action])
        if position is None:
            _refuse(
                env,
                f"action {action!r} in state {state!r} led to state {seen.next_state!r} with "
                f"reward {seen.reward:g} and done={seen.done}, which the table does not list",
            )
        counts[state, action][position] += 1
        state, elapsed = seen.next_state, elapsed + 1
        if done or truncated or elapsed == _TRIAL_EPISODE_STEPS:
            state, elapsed = label_of(env.reset()[0]), 0
        choices[action] = 1 + max(choices[action], min(options(state).values()))
    return counts


def _position(seen: Outcome, outcomes: list[Outcome]) -> int | None:
    """Return the first of the outcomes with the same next state, reward and done flag."""
    for position, outcome in enumerate(outcomes):
        if (
            (outcome.next_state, outcome.done) == (seen.next_state, seen.done)
            and math.isclose(outcome.reward, seen.reward, rel_tol=1e-6)  # One may be a float32.
        ):
            return position
    return None


def _check_frequencies(
    env: Environment, table: Table, counts: Mapping[tuple[Label, Label], Counter[int]]
) -> None:
    """Test each outcome alone, then all of one probability together, which shows a small bias."""
    hits: Counter[float] = Counter()
    tries: Counter[float] = Counter()
    for (state, action), seen in counts.items():
        outcomes = table[state][action]
        probabilities: dict[Any, float] = defaultdict(float)
        for outcome in outcomes:
            probabilities[_position(outcome, outcomes)] += outcome.probability
        for position, probability in probabilities.items():
            target = outcomes[position].next_state
            where = f"goes from state {state!r} by action {action!r} to state {target!r}"
            _check_count(env, where, seen[position], seen.total(), probability)
            hits[probability] += seen[position]
            tries[probability] += seen.total()
    for probability in tries:
        _check_count(
            env,
            "gives outcomes of one listed probability",
            hits[probability],
            tries[probability],
            probability,
        )


def _check_count(env: Environment, event: str, hits: int, tries: int, probability: float) -> None:
    """Apply Chernoff's bound to a count of successes."""
    divergence = sum(
        count * math.log(count / (tries * expected)) if expected > 0 else math.inf
        for count, expected in [(hits, probability), (tries - hits, 1 - probability)]
        if count
    )
    if divergence > _MAX_DIVERGENCE:
        _refuse(
            env, f"it {event} {hits:,} times in {tries:,}, not with probability {probability:.3g}"
        )


def _refuse(
    env: gymnasium.Env[Any, Any], reason: str, remedy: str = "Correct the table."
) -> NoReturn:
    raise ModelError(
        f"The table of {name_of(env)} does not describe what `step` does: {reason}. {remedy} "
        "`learn` and `evaluate` work on the environment as it is."
    )

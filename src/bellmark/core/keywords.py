"""Error messages for unknown keywords, which suggest bellmark's name for a term used elsewhere."""

from collections.abc import Callable, Collection
from functools import wraps
from inspect import signature
from typing import ParamSpec, TypeVar, get_args

from bellmark.core.errors import BellmarkError, suggestion

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

# Each of bellmark's names, and what textbooks and other libraries call it.
_ARGUMENTS = {
    "discount": "gamma beta discount_factor discount_rate",
    "steps": "total_timesteps timesteps total_steps n_steps num_steps n_iter",
    "episodes": "n_episodes num_episodes n_eval_episodes",
    "evaluation_episodes": "n_eval_episodes eval_episodes",
    "episode_steps": "max_episode_steps",
    "max_steps": "max_episode_steps",
    "tolerance": "epsilon eps tol atol theta",
    "horizon": "n_periods",
    "final_reward": "v_term terminal_reward terminal_value",
    "start": "initial initial_state",
    "terminal": "goal terminal_states",
    "minimize": "minimise",
    "seed": "random_state random_seed rng",
    "tensorboard": "tensorboard_log",
    "target": "reward_threshold",
    "algorithm": "algo",
    "sample": "stochastic deterministic",
    "evaluation_environment": "eval_env",
    "keep_best": "best_model_save_path",
    "video": "video_folder record_video",
}
_SETTINGS = {
    "step_size": "learning_rate lr alpha",
    "exploration_rate": "epsilon eps exploration_final_eps exploration_initial_eps",
    "trace_decay": "lambda lambda_ lam lambd gae_lambda",
    "capacity": "buffer_size replay_size memory_size",
    "warm_up": "learning_starts",
    "hidden": "net_arch hidden_sizes policy_kwargs",
    "activation": "activation_fn",
    "optimiser": "optimizer",
    "copies": "n_envs num_envs",
    "lookahead": "n_step n_steps",
    "round_steps": "n_steps num_steps rollout_length train_freq",
    "updates_per_step": "gradient_steps",
    "epochs": "n_epochs num_epochs update_epochs",
    "batch_size": "minibatch_size",
    "clip": "clip_range clip_coef clip_param",
    "entropy_bonus": "ent_coef entropy_coef",
    "temperature": "ent_coef",
    "value_weight": "vf_coef",
    "largest_gradient": "max_grad_norm",
    "divergence": "target_kl max_kl",
    "target_rate": "tau polyak",
    "target_interval": "target_update_interval target_network_frequency",
    "actor_interval": "policy_delay",
    "hindsight": "her replay_buffer_class goal_selection_strategy",
    "hindsight_probability": "n_sampled_goal",
    "recurrent": "lstm use_lstm",
    "memory_size": "lstm_hidden_size",
    "scale": "alpha",
    "simulations": "num_simulations n_simulations max_simulations",
    "exploration": "uct_c c_puct cpuct",
}
_OWNERS = {"hindsight": "DQN, SAC, TD3, DDPG or D4PG", "recurrent": "PPO"}
# Other libraries' algorithms that are settings here.
ALGORITHMS = {
    "her": "dqn:hindsight=true",
    **dict.fromkeys(["recurrent-ppo", "recurrentppo", "ppo-lstm"], "ppo:recurrent=true"),
}


def names_for(typed: str) -> list[str]:
    """Return bellmark's names for another library's keyword, the most likely first."""
    word = typed.casefold().replace("-", "_")
    return [name for name, usual in (_SETTINGS | _ARGUMENTS).items() if word in usual.split()]


def keyword_hint(typed: str, known: Collection[str]) -> str:
    """Return a sentence that gives the right name for a keyword that is not `known`, or ""."""
    for name in names_for(typed):
        if name in known:
            return f" Did you mean {name!r}?"
    for name in [*names_for(typed), typed]:
        named = "" if name == typed else f"{name!r}, "
        if name in _SETTINGS:
            owners = _OWNERS.get(name, "some algorithms")
            return f" It is {named}a setting that goes in the config of {owners}."
        if name in ("discount", "steps", "seed", "tensorboard"):
            return f" It is {named}a keyword of learn: learn(problem, algorithm, {name}=...)."
    return suggestion(typed, known)


def explains_keywords(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Decorate a public function, so that an unknown keyword raises an error with a suggestion."""
    known = signature(function).parameters.keys() - {"self"}
    for parameter in signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:  # It is annotated Unpack[a TypedDict].
            known ^= {parameter.name, *get_args(parameter.annotation)[0].__annotations__}
    name = function.__qualname__.removesuffix(".__init__")

    @wraps(function)
    def checked(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        for typed in sorted(keywords.keys() - known):
            hint = keyword_hint(typed, known) or f" It takes {', '.join(sorted(known))}."
            raise BellmarkError(f"{name} has no keyword {typed!r}.{hint}")
        return function(*arguments, **keywords)

    return checked

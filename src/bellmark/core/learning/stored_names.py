"""The names under which bellmark's own classes and their fields are saved.

Saved folders must open in every later release, so the code's names are not the format's.

| After you | Do this below |
| --- | --- |
| Rename or move a class | Change its key, and leave `Stored(name, fields)` as it is |
| Rename a field or attribute | Add `renamed={"new_name": "stored_name"}` |
| Remove an attribute | Move it from `fields` to `dropped` |
| Save a new class or field | List it |

Keep the order of a named tuple's fields, since some are saved by position. The algorithms' settings
are public names, and need an entry only to be renamed. `tests/store/test_stored_names.py` and
`test_samples.py` fail when this file and the code disagree.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple, TypeVar

_Value = TypeVar("_Value")


class Stored(NamedTuple):
    name: str  # of the class, in folders
    fields: str = ""  # as they are in folders, separated by spaces
    renamed: Mapping[str, str] = MappingProxyType({})  # from names in the code to those in folders
    dropped: str = ""  # attributes that old folders hold, and that are ignored


STORED: dict[str, Stored] = {
    "bandits.simulation.SimulationState": Stored("Players", "arms overall streams"),
    "core.game.training_examples.Examples": Stored(
        "Examples",
        "planes slots shares values cell_targets global_targets",
        renamed={"policy_indices": "slots", "policy_targets": "shares"},
    ),
    "core.mdp.MDP": Stored("MDP"),
    "core.results.plan.Plan": Stored(
        "Plan", "action ends_in interval line origin proved q score statistics value visits"
    ),
    "deep.networks.actions.DiscreteActions": Stored(
        "Choices", "_exists _is_ragged _places _starts noise_shape outputs size space"
    ),
    "deep.networks.actions.BoxActions": Stored(
        "Ranges",
        "_centre _high _low _radius is_bounded noise_shape outputs size space",
        dropped="_is_whole",
    ),
    "deep.networks.actions.HybridActions": Stored(
        "HybridActions",
        "_is_box box continuous_size discrete mask_size noise_shape outputs size space",
    ),
    "deep.alpha_zero.network.ResNet": Stored(
        "Tower",
        "rows columns inputs slots slots_a_cell channels blocks cell_targets global_targets"
        " value_centre value_scale",
        renamed={"policy_size": "slots", "outputs_per_cell": "slots_a_cell"},
    ),
    "deep.alpha_zero.training.NetworkState": Stored(
        "Pupil", "weights average updates first_moment second_moment"
    ),
    "deep.algorithms.continuous.ActorAndCritic": Stored("ActorAndCritic", "actor critic extra"),
    "deep.drivers.env_batch.SyncEnvBatch": Stored(
        "Separate",
        "_elapsed _envs _everywhere _has_masks actions count encoder observation stacked _is_atari",
        renamed={"_all_true": "_everywhere"},
        dropped="_is_discrete",
    ),
    "deep.drivers.env_batch.VectorEnvBatch": Stored(
        "Vector",
        "_ask_masks _elapsed _env _everywhere _happens _has_masks _mode _resets_late actions "
        "count encoder observation stacked _lives",
        renamed={
            "_all_true": "_everywhere",
            "_next_valid": "_happens",
            "_resets_on_next_step": "_resets_late",
        },
    ),
    "deep.drivers.agent_batch.AgentBatch": Stored(
        "AgentBatch",
        "_agents _all_true _elapsed _has_masks _present actions count encoder envs observation "
        "stacked",
    ),
    "envs.multi_agent.MultiAgentEnv": Stored(
        "MultiAgentEnv",
        "_observations action_space metadata observation_space parallel_env render_mode",
    ),
    "deep.drivers.env_batch._EnvSlot": Stored("_Copy", "elapsed env observation"),
    "deep.replay.transitions.EpisodeTotals": Stored(
        "Tally", "running episodes returns rewards steps"
    ),
    "deep.replay.transitions.Transition": Stored(
        "Transition",
        "observation action explored reward next_observation terminated truncated elapsed "
        "happened lost_life carry info",
        renamed={"exploratory": "explored", "valid": "happened"},
    ),
    "deep.drivers.fused.FusedTrainState": Stored(
        "Journal",
        "state places tally key rounds means carry",
        renamed={"envs": "places", "totals": "tally", "iterations": "rounds"},
    ),
    "deep.drivers.fused.EpisodeState": Stored(
        "Place", "situation elapsed episode", renamed={"sim_state": "situation"}
    ),
    "deep.networks.input_scaling.Clipped": Stored(
        "Clipped", "mean deviation count", renamed={"std": "deviation"}
    ),
    "deep.networks.input_scaling.Compressed": Stored(
        "Compressed",
        "mean deviation absolute_deviation age low high floor ceiling scale threshold slope "
        "reference compared differing imbalance log_offset robust_scale robust_weight "
        "constant_indices count",
        renamed={"std": "deviation"},
    ),
    "deep.algorithms.base.LearnerState": Stored(
        "State",
        "networks inputs returns noise loss memory",
        renamed={"normaliser": "inputs", "return_stats": "returns", "replay_state": "memory"},
    ),
    "deep.networks.model.TrainableWeights": Stored(
        "Trained",
        "weights moments target diagnostics initial step_scale",
        renamed={"opt_state": "moments"},
    ),
    "deep.networks.observations.Encoder": Stored(
        "Encoder",
        "_codes _numbers _shifts _sizes _starts code_count images number_count number_type space",
        renamed={
            "_discrete_parts": "_codes",
            "_continuous_parts": "_numbers",
            "one_hot_size": "code_count",
            "continuous_size": "number_count",
            "float_type": "number_type",
        },
    ),
    "deep.networks.observations.Image": Stored("Image", "path space layout scale"),
    "deep.networks.observations.Observation": Stored(
        "Observation",
        "numbers codes images mask",
        renamed={"continuous": "numbers", "discrete": "codes"},
    ),
    "deep.replay.priorities.Priorities": Stored("Priorities", "sums highest"),
    "deep.replay.buffer.ReplayState": Stored(
        "Memory", "transitions frames priorities rows errors hindsight"
    ),
    "deep.replay.hindsight.GoalSteps": Stored("GoalSteps", "best_reward failed info"),
    "deep.replay.hindsight.HindsightState": Stored(
        "HindsightState", "steps successes best_reward wrong_rewards"
    ),
    "deep.algorithms.offline.OfflineNetworks": Stored(
        "OfflineNetworks", "actor online_actor critic trust"
    ),
    "deep.drivers.offline.OfflineTrainState": Stored("OfflineTrainState", "state iterations"),
    "deep.algorithms.dqn.Networks": Stored("Networks", "critic updates"),
    "deep.networks.running_statistics.RunningMeanStd": Stored(
        "Moments", "mean deviation count", renamed={"std": "deviation"}
    ),
    "deep.replay.return_range.ReturnRange": Stored("Span", "low high running"),
    "deep.drivers.stepped.SteppedTrainState": Stored(
        "Journal",
        "state acting stream rounds",
        renamed={"acting_weights": "acting", "iterations": "rounds"},
    ),
    "models.builders.maps.occupancy_grid.Pose": Stored("Pose", "x y yaw resolution"),
    "envs.vectors._CopyFinalStep": Stored("_LastStep"),
    "envs.to_gymnasium.ModelEnvironment": Stored(
        "ModelEnvironment",
        "_horizon _max_episode_steps _start_sums _state _terminal _time _timing action_space "
        "initial_state_distrib mdp observation_space render_mode spec",
    ),
    "envs.grid_env.GridEnvironment": Stored(
        "GridEnvironment",
        "_codes _horizon _is_listed _legal _max_episode_steps _time action_space mdp "
        "observation_space render_mode spec state",
    ),
    "envs.simulator_env.SimulatorEnvironment": Stored(
        "SimulatorEnvironment",
        "_max_episode_steps _time action_space observation_space simulator state",
    ),
    "problems.cooling.DataHall": Stored(
        "DataHall", "coldest_day fan_power hottest_day limit overheating_cost peak_load zones"
    ),
    "problems.cooling.Hall": Stored(
        "Hall", "temperature warming fans usual_load surge usual_outside weather hour"
    ),
    "problems.elevators.environment.ElevatorEnvironment": Stored(
        "ElevatorEnvironment",
        "_building _call _cars _charged _guesses _passengers action_space "
        "observation_space problem",
    ),
    "problems.elevators.environment.Elevators": Stored(
        "Elevators",
        "capacity floor_time floors homes intensity load_time review stop_time traffic turn_time",
    ),
    "tabular.components.episode_buffer.EpisodeBuffer": Stored("Episode", "states pairs returns"),
    "tabular.components.policy_gradient.Critic": Stored(
        "Critic", "policy_step_size values updates squares", {"squared_errors": "squares"}
    ),
    "tabular.learner.TabularLearner": Stored(
        "Learner", "table rule looks_ahead", {"needs_next_action": "looks_ahead"}
    ),
    "tabular.components.learnt_model.LearntModel": Stored(
        "Model",
        "known known_count state tries reward first_out first_in pair next_state probability "
        "next_out next_in",
    ),
    "tabular.drivers.on_environment.EpisodeProgress": Stored(
        "Position", "current earned episodes held time"
    ),
    "tabular.drivers.on_environment._EnvState": Stored(
        "_Scene", "env info luck observation", {"rng": "luck"}
    ),
    "tabular.components.priority_queue.PriorityQueue": Stored(
        "Queue", "length heap position priority"
    ),
    "tabular.algorithms.actor_critic.ActorCriticRule": Stored("ActorCriticRule", "critic"),
    "tabular.algorithms.double_q_learning.DoubleQLearningRule": Stored(
        "DoubleQLearningRule", "one other", {"first_values": "one", "second_values": "other"}
    ),
    "tabular.algorithms.dyna_q.DynaQRule": Stored("DynaQRule", "planning_steps model"),
    "tabular.algorithms.dyna_q_plus.DynaQPlusRule": Stored(
        "DynaQPlusRule",
        "planning_steps staleness_bonus model tried_at largest_reward plain",
        {"bonus_free_values": "plain"},
    ),
    "tabular.algorithms.expected_sarsa.ExpectedSarsaRule": Stored(
        "ExpectedSarsaRule", "nothing", {"unused": "nothing"}
    ),
    "tabular.algorithms.monte_carlo.MonteCarloRule": Stored(
        "MonteCarloRule", "every_visit averaging episode updates updated_at last_size"
    ),
    "tabular.algorithms.n_step_sarsa.NStepSarsaRule": Stored(
        "NStepSarsaRule", "waiting pairs rewards"
    ),
    "tabular.algorithms.prioritised_sweeping.PrioritisedSweepingRule": Stored(
        "PrioritisedSweepingRule", "planning_steps threshold model queue"
    ),
    "tabular.algorithms.q_lambda.QLambdaRule": Stored("QLambdaRule", "traces"),
    "tabular.algorithms.q_learning.QLearningRule": Stored(
        "QLearningRule", "nothing", {"unused": "nothing"}
    ),
    "tabular.algorithms.reinforce.ReinforceRule": Stored("ReinforceRule", "critic episode"),
    "tabular.algorithms.sarsa.SarsaRule": Stored("SarsaRule", "nothing", {"unused": "nothing"}),
    "tabular.algorithms.sarsa_lambda.SarsaLambdaRule": Stored("SarsaLambdaRule", "traces"),
    "tabular.table.CompiledSchedule": Stored("Ramp", "start end steps"),
    "tabular.table.Table": Stored(
        "Table",
        "first_pair slots values visits arrivals chances stream steps entries offset centres "
        "discount step_size exploration_rate temperature count_bonus first_step patience "
        "curiosity",
        {
            "state_visits": "arrivals",
            "probabilities": "chances",
            "rng": "stream",
            "reward_offset": "offset",
            "centre_rewards": "centres",
            "initial_step_size": "first_step",
            "step_decay_visits": "patience",
            "exploration_visits": "curiosity",
        },
    ),
    "tabular.components.traces.Traces": Stored(
        "Traces",
        "decay accumulating length pairs strengths step_sizes",
        {"eligibilities": "strengths"},
    ),
    "tabular.drivers.sampler.SamplerState": Stored(
        "Journey", "stream place counts earned", {"rng": "stream", "position": "place"}
    ),
    "training.trainers.self_play.SelfPlayTrainState": Stored(
        "Journal", "pupil replay steps rounds games", renamed={"network": "pupil"}
    ),
}

# The form of each class of policy, which selects the module of `store.kinds.policies` to save it.
POLICY_FORMS = {
    "core.table_policy.TablePolicy": "table",
    "core.table_policy.GridPolicy": "table",
    "core.results.estimates.TableEstimates": "table",
    "tabular.reductions.UnrolledPolicy": "table",
    "tabular.policy.GreedyPolicy": "discovered",
    "deep.policy.NetworkPolicy": "network",
    "deep.labelled_policy.LabelledPolicy": "network",
    "bandits.policy.BanditPolicy": "arms",
    "bandits.requests.policy.FeaturePolicy": "features",
    "search.policy.GamePolicy": "game",
    "core.trees.rule.Rule": "rule",
}

# For each kind of folder: the module that packs and unpacks it, and the classes that it holds.
# They are named, not imported, so that saving one thing loads no other's family.
KINDS = {
    "model": (
        "store.kinds.models",
        "core.mdp.MDP",
        "core.pomdp.POMDP",
        "bandits.problem.BanditProblem",
        "datasets.dataset.Dataset",
    ),
    "solution": ("store.kinds.solutions", "core.results.solution.Solution"),
    "pomdp solution": ("store.kinds.pomdp_solutions", "pomdp.solution.POMDPSolution"),
    "policy": ("store.kinds.policies", *POLICY_FORMS, "pomdp.learnt.LearntPolicy"),
    "evaluation": ("store.kinds.evaluations", "core.results.evaluation.Evaluation"),
    "improvement": ("store.kinds.improvements", "exact.improvement.results.Improvement"),
    "plan": ("store.kinds.plans", "core.results.plan.Plan"),
    "frame": ("store.kinds.dataframes", "polars.dataframe.frame.DataFrame"),
    "agent": ("store.kinds.agents", "tabular.agent.Agent"),
    "bandit": ("store.kinds.bandits", "bandits.live.bandit.Bandit"),
    "run": ("store.kinds.runs", "core.results.run.Run"),
    "comparison": (
        "store.kinds.comparisons",
        "core.results.comparison.Comparison",
        "core.results.comparison_state.ComparisonState",
    ),
}


def class_path(kind: type) -> str:
    return f"{kind.__module__}.{kind.__name__}".removeprefix("bellmark.")


def entry_for(kind: type) -> Stored:
    """Return how a class is saved. One that is not listed, such as a user's, keeps its names."""
    return STORED.get(class_path(kind)) or Stored(kind.__name__)


def stored_class_name(kind: type) -> str:
    return entry_for(kind).name


def stored_fields(kind: type, values: Mapping[str, _Value]) -> dict[str, _Value]:
    """Return an instance's fields under the names that they have in folders."""
    renamed = _renamed(kind)
    return {renamed.get(name, name): value for name, value in values.items()}


def loaded_fields(kind: type, values: Mapping[str, _Value]) -> dict[str, _Value]:
    """Return saved fields under the names that they have in the code."""
    own = {stored: name for name, stored in _renamed(kind).items()}
    dropped = entry_for(kind).dropped.split()
    return {own.get(name, name): value for name, value in values.items() if name not in dropped}


def _renamed(kind: type) -> dict[str, str]:
    return {new: old for base in kind.__mro__[::-1] for new, old in entry_for(base).renamed.items()}

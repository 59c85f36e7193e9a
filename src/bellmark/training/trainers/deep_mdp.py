"""Deep algorithms on an MDP, scored against its exact solution."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bellmark.core.arrays import Floats, Indices
from bellmark.core.errors import BellmarkError
from bellmark.core.learning.snapshot import Snapshot
from bellmark.core.mdp import MDP
from bellmark.core.results.estimates import TableEstimates
from bellmark.core.rows import NO_PAIR
from bellmark.deep.algorithms.base import Deep
from bellmark.deep.drivers.base import Driver
from bellmark.deep.drivers.fused import FusedDriver, SimulatorSpec, parallel_seeds
from bellmark.deep.drivers.table_simulator import TableSimulator, build_tables, label_features
from bellmark.deep.networks.actions import make_actions
from bellmark.deep.networks.observations import Encoder, Observation
from bellmark.deep.policy import NetworkPolicy
from bellmark.deep.task import DeepTask
from bellmark.tabular.drivers.sampler import Sampler
from bellmark.training.mdp_task import MDPTask
from bellmark.training.options import SCORING_OPTIONS, TrainOptions
from bellmark.training.trainer import Row
from bellmark.training.trainers.deep import DeepFactory, DeepTrainer, learning_discount

_STATES_AT_ONCE = 1024


class NetworkTable:
    """Evaluates a network in every state of an MDP."""

    def __init__(self, mdp: MDP, simulator: TableSimulator, pair: Any, encoder: Encoder) -> None:
        """`pair` is [states, actions]: the state-action pair, or negative if it is illegal."""
        self._mdp, self._simulator, self._pair, self._encoder = mdp, simulator, pair, encoder
        acting = np.flatnonzero(~mdp.is_terminal)
        self._batches = np.array_split(acting, -(-len(acting) // _STATES_AT_ONCE))

    def greedy_pairs(self, policy: NetworkPolicy) -> Indices:
        pairs = np.full(len(self._pair), NO_PAIR)
        for states in self._batches:
            pairs[states] = self._pair[states, policy.greedy_actions(self._observe(states))[:, 0]]
        return pairs

    def logits(self, policy: NetworkPolicy) -> Floats:
        """Return the logit of each state-action pair."""
        logits = np.zeros(len(self._mdp.pair_action))
        for states in self._batches:
            pairs = self._pair[states]
            logits[pairs[pairs >= 0]] = policy.logits(self._observe(states))[:, 0][pairs >= 0]
        return logits

    def values(self, policy: NetworkPolicy) -> tuple[Floats, Floats | None]:
        """Return the values of the states and, if the network has them, of the pairs."""
        pair, sign = self._pair, self._mdp.sign
        values, pair_values = np.zeros(len(pair)), np.zeros(len(self._mdp.pair_action))
        for states in self._batches:
            best, by_action = policy.values(self._observe(states))
            values[states] = sign * best
            if by_action is not None:
                legal = pair[states] >= 0
                pair_values[pair[states][legal]] = sign * by_action[legal]
        return values, None if by_action is None else pair_values

    def _observe(self, states: Any) -> Observation:
        parts, masks = self._simulator.observe(np, states), self._simulator.action_mask(np, states)
        return self._encoder.encode(np, parts, len(states), masks)


class DeepMDPTrainer(DeepTrainer):
    """The score is the greedy policy's exact value."""

    def __init__(
        self, driver: Driver, seeds: list[int], model: MDPTask, table: NetworkTable
    ) -> None:
        super().__init__(driver, seeds, model.objective)
        self._model, self._table, self.score_sign = model, table, model.mdp.sign

    def policy(self) -> Any:
        network = super().policy()
        logits = self._table.logits(network) if network.is_stochastic else None
        return self._model.policy(self._table.greedy_pairs(network), logits)

    def estimates(self, policy: Any) -> TableEstimates:
        values = partial(self._table.values, super().policy())
        return self._model.estimates(self.driver.learner.config.name, values)

    def exact_score(self, row: Row) -> float:
        return self._model.value(row["regret"]())

    def _policy_metrics(self, policy: NetworkPolicy) -> Row:
        return {"regret": partial(self._model.regret, self._table.greedy_pairs(policy))}


class DeepMDPFactory(DeepFactory):
    def __init__(self, mdp: MDP, options: TrainOptions) -> None:
        options.refuse("An MDP is scored exactly, so it", *SCORING_OPTIONS)
        options.refuse("An MDP is compiled with the learner, so it", "cluster")
        self._model = model = MDPTask(mdp, options.objective, options.scoring)
        super().__init__(options)
        # Episodes start and are truncated exactly as for a tabular algorithm.
        sampled = replace(model.sampled, start=None) if options.exploring_starts else model.sampled
        sampler = Sampler.of(sampled, options.episode_steps or model.objective.horizon)
        numbers = self._state_features(shifted=False)
        tables, search_depth = build_tables(
            model.sampled, sampler.starts, sampler.start_cdf, numbers
        )
        self._tables = tables
        self._spec = SimulatorSpec(
            partial(TableSimulator, search_depth=search_depth),
            tables,
            sampler.limit,
            sampler.grows_limit,
        )
        simulator = TableSimulator(tables, search_depth)
        self._task = DeepTask(
            encoder=Encoder(simulator.observation_space),
            actions=make_actions(simulator.action_space),
            discount=min(
                model.discount,
                learning_discount(model.sampled.objective_for() if mdp.rates else model.objective),
            ),
            masked=True,
            compiled=True,
        )

    def parallel_trainer(
        self, config: Deep, seeds: list[int], earlier: Snapshot | None, exits: ExitStack
    ) -> DeepTrainer:
        learner = self._learner(config, self._task, earlier)
        if learner.memory.start(1) is not None:
            raise BellmarkError(
                "An MDP shows its whole state, so its best policy needs no memory. Leave out "
                "recurrent, or hide the state with partially_observed or --observations."
            )
        config, arrays = learner.config, None if earlier is None else earlier.arrays()
        is_scaled = config.normalise_observations and config.observation_scaling == "compressed"
        tables = self._tables._replace(features=self._state_features(shifted=bool(is_scaled)))
        spec = self._spec._replace(tables=tables)
        driver = FusedDriver(learner, spec, parallel_seeds(learner, seeds), arrays)
        simulator: Any = spec.build(tables)
        table = NetworkTable(self._model.sampled, simulator, tables.pair, self._task.encoder)
        return DeepMDPTrainer(driver, seeds, self._model, table)

    def _state_features(self, shifted: bool) -> Any:
        """Return the numbers in each state's label and, with a horizon, its time."""
        mdp, horizon = self._model.mdp, self._model.objective.horizon
        numbers, count = label_features(mdp, shifted), len(mdp.states)
        if numbers is None or horizon is None:
            return numbers
        positions = np.arange(horizon * count + 1)
        return np.column_stack([numbers[positions % count], positions // count]).astype(np.float32)

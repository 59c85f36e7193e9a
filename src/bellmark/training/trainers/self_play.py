"""AlphaZero on a game: rounds of self-play, each followed by gradient updates."""

import logging
import math
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bellmark.core.arrays import Floats, Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.game.base import Game
from bellmark.core.game.rules import BatchEvaluator, CompiledGame, Encoding
from bellmark.core.game.training_examples import Examples
from bellmark.core.learning.snapshot import Snapshot, named_arrays, restore_arrays
from bellmark.core.results.match import Match
from bellmark.core.results.run import Run
from bellmark.core.results.scores import Scores
from bellmark.core.system.blas import one_blas_thread
from bellmark.core.system.executors import Executor
from bellmark.core.system.memory import available_memory
from bellmark.core.system.threads import in_parallel
from bellmark.deep.alpha_zero.config import AlphaZero
from bellmark.deep.alpha_zero.evaluator import ResNetEvaluator
from bellmark.deep.alpha_zero.migration import upgraded_arrays
from bellmark.deep.alpha_zero.network import ResNet
from bellmark.deep.alpha_zero.quantised import for_self_play
from bellmark.deep.alpha_zero.training import NetworkState, train_network, training_bytes
from bellmark.search.adapters.symmetries import check_symmetries
from bellmark.search.compilation import compile_game
from bellmark.search.match import has_one_player, play_alone, play_match, search_players
from bellmark.search.mcts.config import MCTS
from bellmark.search.policy import GamePolicy, describe_game
from bellmark.search.self_play.driver import SelfPlayResult, self_play, trial_games
from bellmark.search.self_play.moves import SelfPlayConfig
from bellmark.training.game_records import recorded_positions
from bellmark.training.hooks.progress import StepCounter
from bellmark.training.initial import initial_policy
from bellmark.training.options import DEFAULT_EVALUATION_EPISODES, TrainOptions
from bellmark.training.trainer import Row, Trainer, snapshot_of
from bellmark.training.trainers.base import TrainerFactory

_MOVES_PER_ROUND = 3_000
_SHORT_GAME = 12  # Such a game can be learnt perfectly, which takes more care over rare positions.
_MIN_GAMES_PER_ROUND, _MAX_GAMES_PER_ROUND = 32, 256
_DEFAULT_WINDOW, _DEFAULT_WINDOW_BYTES = 100_000, 256_000_000
_MIN_WINDOW, _RECENT = 8_000, 0.3  # Beyond the first, only this share of all positions is kept.
_MIN_RECORD_UPDATES = 100
_MIN_TRIAL_SIMULATIONS = 64  # With fewer, rollouts play little better than random moves.
_FINE_TUNING_STEP_SIZE = 5e-4
_POLL_SECONDS = 0.1
_NETWORK, _RECORDS, _PLAY, _TRAINING = range(4)  # the random streams
_STORED_FAMILY = "self-play"

_Job = tuple[int, int]  # a shard's number of games, and its seed
# A round yields often, and returns each shard's games.
_Round = Generator[None, None, list[SelfPlayResult]]


class SelfPlayTrainState(NamedTuple):
    """A run's whole state. A round's random streams come from the seed and the round's number."""

    network: NetworkState
    replay: Examples
    steps: Integers  # These three are scalars.
    rounds: Integers
    games: Integers

    @classmethod
    def first(cls, network: NetworkState, replay: Examples) -> "SelfPlayTrainState":
        return cls(network, replay, *(np.zeros((), np.int64) for _ in range(3)))


class SelfPlayTrainer(Trainer):
    """The score is the share of points won against MCTS with rollouts, or a lone player's mean.

    The state changes only at the end of a round, so it can be saved at any time during one.
    """

    def __init__(
        self,
        game: Game,
        config: AlphaZero,
        seed: int,
        earlier: Run | None,
        options: TrainOptions,
        cluster: Executor | None,
    ) -> None:
        self._game, self._seed, self._options, self._cluster = game, seed, options, cluster
        self._form, self._description = compile_game(game), describe_game(game)
        self._round: _Round | None = None
        self._row: Row | None = None  # of the latest round, if it came after the last evaluation
        check_symmetries(game, self._form.encoding)
        if earlier is None:
            self._initial = None if options.initial is None else _initial_network(options, game)
            config = config if self._initial is None else _fine_tuning(config, self._initial.resnet)
            trial = trial_games(game)
            self._config: Any = _with_defaults(config, self._form.encoding, trial)
            self._resnet = _architecture(self._config, self._form, trial)
            if self._initial is not None:
                self._resnet = self._initial.resnet
            self._check_memory(trial)
            self._state, self.row_step = self._first_state(), 0
            return
        snapshot = snapshot_of(earlier, _STORED_FAMILY, "in a game")
        earlier.policy.check_game(game)
        options.refuse("A continued run", "records")
        self._config, self.row_step = snapshot.settings, earlier.steps
        self._resnet = earlier.policy.network.resnet
        self._state = self._restore_state(snapshot)
        if options.resumes:
            self.row_step = snapshot.row_step
            self._row = next(iter(snapshot.metadata["under_way"]), None)

    @property
    def steps(self) -> int:
        return int(self._state.steps)

    def advance(self, steps: int) -> None:
        if self._round is None:
            self._round = self._start_round()
            return
        try:
            next(self._round)
        except StopIteration as finished:
            self._round = None
            self._learn_from(finished.value)

    def close(self) -> None:
        """Abandon the round in progress."""
        if self._round is not None:
            self._round.close()

    def metrics(self) -> Row | None:
        if self._row is None or not self._options.episodes_to_score():
            return self._row
        return self._row | {"score": math.nan}

    def evaluate(self) -> Row:
        row, self._row, self.row_step = self._row or {}, None, self.steps
        if games := self._options.episodes_to_score():
            played = trial_match(self._game, self.policy(), self._config, games, self._seed)
            row = row | {"score": played.mean if isinstance(played, Scores) else played.score}
        return row

    def policy(self) -> GamePolicy:
        return GamePolicy(self._evaluator(), self._description, self._game)

    def snapshot(self) -> Snapshot:
        return Snapshot(
            family=_STORED_FAMILY,
            settings=self._config,
            train_state=self._state,
            metadata={"under_way": () if self._row is None else (self._row,)},
            row_step=self.row_step,
            replay=partial(named_arrays, self._state.replay, "replay"),
        )

    def mean_return(self, row: Row) -> float:
        return float(row["first_player_result"])

    def _start_round(self) -> _Round:
        config = self._config
        evaluator = for_self_play(self._evaluator(), self._state.replay.planes)
        play_config = SelfPlayConfig(*(getattr(config, name) for name in SelfPlayConfig._fields))
        shards = min(config.shards, config.games)
        seeds = _rng(self._seed, _PLAY, int(self._state.rounds)).integers(2**63, size=shards)
        jobs = [((config.games + at) // shards, seed) for at, seed in enumerate(seeds.tolist())]
        if self._cluster is None:
            return _play_on_threads(self._game, evaluator, play_config, jobs)
        return _play_on_cluster(self._cluster, self._game, evaluator, play_config, jobs)

    def _learn_from(self, shards: list[SelfPlayResult]) -> None:
        config, state, number = self._config, self._state, int(self._state.rounds)
        lengths = np.concatenate([shard.lengths for shard in shards])
        results = np.concatenate([shard.results for shard in shards])
        new = sum(len(shard.examples.values) for shard in shards)
        steps, games = self.steps + int(lengths.sum()), int(state.games) + len(lengths)
        window = min(config.window, max(int(steps * config.full_searches * _RECENT), _MIN_WINDOW))
        kept = state.replay.latest(max(window - new, 0))
        replay = Examples.concatenate([kept, *(self._fitted(shard.examples) for shard in shards)])
        updates, rng = config.passes * new / config.batch_size, _rng(self._seed, _TRAINING, number)
        network, losses = self._train(state.network, replay, updates, steps, rng)
        self._state = SelfPlayTrainState(
            network, replay, *map(np.array, (steps, number + 1, games))
        )
        self.note = f"{games:,} games"
        self._row = {
            "step": steps,
            "games": games,
            "game_length": float(lengths.mean()),
            "first_player_result": float(results.mean()),
            "policy_loss": float(losses[0]),
            "value_loss": float(losses[1]),
        }

    def _train(
        self,
        network: NetworkState,
        replay: Examples,
        updates: float,
        step: int,
        rng: np.random.Generator,
    ) -> tuple[NetworkState, Floats]:
        config, encoding = self._config, self._form.encoding
        return train_network(
            network, self._resnet, encoding, config, replay, math.ceil(updates), step, rng
        )

    def _check_memory(self, trial: SelfPlayResult) -> None:
        config, row_bytes = self._config, _row_bytes(trial)
        positions = min(config.window, int(self._options.eval_steps[-1]))
        positions += config.games * int(trial.lengths.mean())
        network = training_bytes(self._resnet, config.batch_size)
        if (needed := 2 * positions * row_bytes + network) > available_memory():
            remedy = "fewer channels or blocks, or a smaller batch_size"
            raise BellmarkError(
                f"AlphaZero would need {needed / 1e9:,.1f} GB, which is more than is free. Choose "
                f"{remedy if network > needed / 2 else 'a smaller window or fewer games'}."
            )

    def _first_state(self) -> SelfPlayTrainState:
        """Return a new network, trained on any recorded games."""
        config, records = self._config, self._options.records
        network = NetworkState.new(self._resnet, _rng(self._seed, _NETWORK))
        if self._initial is not None:
            weights = self._initial.weights
            network = network._replace(weights=np.array(weights), average=np.array(weights))
        replay, rng = self._fitted(Examples.allocate(self._form, 0)), _rng(self._seed, _RECORDS)
        if records is None:
            return SelfPlayTrainState.first(network, replay)
        with closing(recorded_positions(self._game, records, config.window)) as batches:
            for new in batches:
                updates = config.record_passes * len(new.values) / config.batch_size
                updates = max(updates, _MIN_RECORD_UPDATES - int(network.updates))
                # The last batch may be a single game, which the network would overfit.
                kept = replay.latest(max(config.window - len(new.values), 0))
                replay = Examples.concatenate([kept, self._fitted(new)])
                network, _ = self._train(network, replay, updates, 0, rng)
        return SelfPlayTrainState.first(network, replay)

    def _restore_state(self, snapshot: Snapshot) -> SelfPlayTrainState:
        arrays = upgraded_arrays(snapshot.arrays(), self._resnet)
        network = NetworkState.new(self._resnet, _rng(0, _NETWORK))
        replay = self._fitted(Examples.allocate(self._form, len(arrays["replay.values"])))
        return restore_arrays(SelfPlayTrainState.first(network, replay), arrays, exact=True)

    def _fitted(self, examples: Examples) -> Examples:
        """A network learns the extra targets that it was made for, where they are known."""
        wanted = self._resnet.cell_targets, self._resnet.global_targets
        fits = examples.extra_target_counts() == wanted
        return examples if fits else examples.with_unknown_targets(*wanted)

    def _evaluator(self) -> ResNetEvaluator:
        return ResNetEvaluator(self._resnet, self._state.network.average)


class SelfPlayFactory(TrainerFactory):
    def __init__(self, game: Game, options: TrainOptions) -> None:
        options.allow_only("A game", "evaluation_episodes", "records", "cluster", "initial")
        self._game, self.options = game, options

    def trainer(
        self, config: AlphaZero, seed: int, earlier: Run | None, exits: ExitStack
    ) -> Trainer:
        address = self.options.cluster
        cluster = None if address is None else _connect(address, config.shards, exits)
        trainer = SelfPlayTrainer(self._game, config, seed, earlier, self.options, cluster)
        return exits.enter_context(closing(trainer))

    def curves(self, config: Any, seeds: Sequence[int], counter: StepCounter) -> dict[str, Floats]:
        """Runs are compared by their score alone."""
        games = self.options.evaluation_episodes or DEFAULT_EVALUATION_EPISODES
        scored = SelfPlayFactory(self._game, replace(self.options, evaluation_episodes=games))
        return {"score": TrainerFactory.curves(scored, config, seeds, counter)["score"]}


def trial_match(
    game: Game, policy: GamePolicy, config: Any, games: int, seed: int
) -> Match | Scores:
    """Play MCTS guided by the network: alone, or against rollouts at equal simulations."""
    plain = MCTS(simulations=max(config.simulations or 0, _MIN_TRIAL_SIMULATIONS))
    guided = search_players(replace(plain, evaluator=policy))
    if has_one_player(game):
        return play_alone(game, guided, games, seed)
    return play_match(game, guided, search_players(plain), games + games % 2, seed)


def _with_defaults(config: AlphaZero, encoding: Encoding, trial: SelfPlayResult) -> AlphaZero:
    length, games = trial.lengths.mean(), math.ceil(_MOVES_PER_ROUND / trial.lengths.mean())
    is_short = length < _SHORT_GAME
    defaults = dict(
        simulations=64 if is_short else 16,
        passes=8.0 if is_short else 2.0,
        random_openings=1.0 if is_short else 0.5,
        blocks=min(max((min(encoding[:2]) - 1) // 2, 2), 6),
        games=min(max(games, _MIN_GAMES_PER_ROUND), _MAX_GAMES_PER_ROUND),
        exploring_moves=min(math.ceil(2 * length / 3), 30),
        window=min(_DEFAULT_WINDOW, _DEFAULT_WINDOW_BYTES // _row_bytes(trial) + 1),
    )
    unset: Any = {name: it for name, it in defaults.items() if getattr(config, name) is None}
    return replace(config, **unset)


def _row_bytes(trial: SelfPlayResult) -> int:
    return sum(array[:1].nbytes for array in trial.examples)


def _architecture(config: Any, game: CompiledGame, trial: SelfPlayResult) -> ResNet:
    values, extra = trial.examples.values, trial.examples.extra_target_counts()
    resnet = ResNet(*game.encoding[:5], config.channels, config.blocks, *extra)
    if not game.is_scored:
        return resnet
    return resnet._replace(
        value_centre=float(values.mean()), value_scale=float(values.std()) or 1.0
    )


def _initial_network(options: TrainOptions, game: Game) -> ResNetEvaluator:
    policy = initial_policy(
        options.initial, GamePolicy, "AlphaZero", "a policy or a run of its own"
    )
    policy.check_game(game)
    assert isinstance(policy.network, ResNetEvaluator)
    return policy.network


def _fine_tuning(config: AlphaZero, resnet: ResNet) -> AlphaZero:
    """Replace the default network with the initial one, and the default step size with less."""
    usual = AlphaZero()
    for name in "channels", "blocks":
        if getattr(config, name) not in (getattr(usual, name), trained := getattr(resnet, name)):
            raise BellmarkError(
                f"The initial policy's weights are for {name}={trained}, so they do not fit this "
                "network. Leave that setting out, and it follows the initial policy."
            )
    step_size = _FINE_TUNING_STEP_SIZE if config.step_size == usual.step_size else config.step_size
    return replace(config, channels=resnet.channels, blocks=resnet.blocks, step_size=step_size)


def _play_on_threads(
    game: Game, evaluator: BatchEvaluator, config: SelfPlayConfig, jobs: list[_Job]
) -> _Round:
    """Play in the background, so that the main thread is free to save and to handle Ctrl-C."""
    cancelled = threading.Event()

    def evaluate(planes: Any) -> Any:
        if cancelled.is_set():
            raise CancelledError
        return evaluator(planes)

    with ThreadPoolExecutor(1) as background:
        try:
            play = partial(_play_shard, game, evaluate, config)
            playing = background.submit(in_parallel, play, jobs)
            while not wait([playing], _POLL_SECONDS).done:
                yield
            return playing.result()
        finally:
            cancelled.set()


def _play_on_cluster(
    cluster: Executor,
    game: Game,
    evaluator: BatchEvaluator,
    config: SelfPlayConfig,
    jobs: list[_Job],
) -> _Round:
    shards, play = {}, partial(_play_shard, game, evaluator, config)
    with closing(cluster.map_unordered(play, jobs)) as finished:
        for position, shard in finished:
            shards[position] = shard
            yield
    return [shards[position] for position in range(len(jobs))]


def _play_shard(
    game: Game, evaluator: BatchEvaluator, config: SelfPlayConfig, job: _Job
) -> SelfPlayResult:
    with one_blas_thread():
        return self_play(game, evaluator, config, *job)


def _connect(address: str, shards: int, exits: ExitStack) -> Executor:
    from bellmark.workers.cluster import connect_cluster

    cluster = exits.enter_context(connect_cluster(address))
    if shards < (cores := cluster.free_cores):  # The shards affect the result, so are not raised.
        logging.getLogger("bellmark").warning(
            "Self-play uses %s of the cluster's %s free cores. Raise shards and games.",
            shards,
            cores,
        )
    return cluster


def _rng(seed: int, *stream: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=stream))

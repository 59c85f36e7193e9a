"""Positions a second of self-play, beside mctx with pgx.

    python -m benchmarks.self_play [connect-four] [go]

Both sides run the same untrained network, of AlphaZero's default size, with a full search of the
default number of simulations at every move, on all cores. bellmark is timed with its default 8-bit
convolutions, and with floats. mctx gets the best of several searches and batch sizes, and no more
input planes than bellmark has. Compiling is left out.
"""

import sys
import time
from functools import partial

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import pgx
from pgx.experimental import auto_reset

import bellmark as bm
from bellmark.core.system.blas import one_blas_thread
from bellmark.core.system.threads import in_parallel
from bellmark.deep.alpha_zero.evaluator import ResNetEvaluator
from bellmark.deep.alpha_zero.quantised import for_self_play
from bellmark.search.self_play.driver import self_play
from bellmark.search.self_play.moves import SelfPlayConfig
from benchmarks.timing import print_table

USUAL = bm.AlphaZero()
GAMES = {  # ours, and pgx's
    "connect-four": (bm.problem("connect-four"), "connect_four"),
    "go": (bm.problem("go", size=9), "go_9x9"),
}
SETTINGS = [(mctx.gumbel_muzero_policy, batch) for batch in (16, 64, 256)]
SETTINGS += [(mctx.muzero_policy, 16)]
PEER_POSITIONS = 1024


def ours(game, network, settings):
    evaluated = []

    def play(games, seed):
        def counting(planes):
            evaluated.append(len(planes))
            return network(planes)

        config = SelfPlayConfig(*(getattr(settings, name) for name in SelfPlayConfig._fields))
        with one_blas_thread():
            return self_play(game, counting, config._replace(full_searches=1), games, seed)

    shard = partial(play, settings.games // settings.shards)
    shard(settings.shards)  # to compile
    evaluated.clear()
    began = time.perf_counter()
    positions = sum(played.lengths.sum() for played in in_parallel(shard, range(settings.shards)))
    return positions / (time.perf_counter() - began), sum(evaluated) / positions


def theirs(name, resnet, simulations, search, batch):
    environment = pgx.make(name)
    resnet = resnet._replace(inputs=min(resnet.inputs, environment.observation_shape[-1]))
    weights, rows = jnp.asarray(resnet.initial_weights(np.random.default_rng(0))), jnp.arange(batch)

    def judged(weights, state):
        planes = state.observation[..., : resnet.inputs].astype(jnp.float32)
        logits, values = resnet.apply(weights, planes)
        return jnp.where(state.legal_action_mask, logits, -1e9), values * ~state.terminated

    def expand(weights, _, action, state):
        following = jax.vmap(environment.step)(state, action)
        logits, values = judged(weights, following)
        reward, discount = following.rewards[rows, state.current_player], following.terminated - 1.0
        return mctx.RecurrentFnOutput(
            reward=reward, discount=discount, prior_logits=logits, value=values
        ), following

    @jax.jit
    def move(weights, state, key):
        logits, values = judged(weights, state)
        root = mctx.RootFnOutput(prior_logits=logits, value=values, embedding=state)
        found = search(weights, key, root, expand, simulations, ~state.legal_action_mask)
        step = jax.vmap(auto_reset(environment.step, environment.init))
        return step(state, found.action, jax.random.split(key, batch)), found.action_weights

    keys = jax.random.split(jax.random.key(0), PEER_POSITIONS // batch)
    state = jax.jit(jax.vmap(environment.init))(jax.random.split(keys[0], batch))
    move = move.lower(weights, state, keys[0]).compile()
    began = time.perf_counter()
    for key in keys:
        state, _ = jax.block_until_ready(move(weights, state, key))
    return PEER_POSITIONS / (time.perf_counter() - began)


def row(name):
    game, peer_name = GAMES[name]
    run = bm.learn(game, USUAL, steps=1, seed=0)
    resnet = run.policy.network.resnet
    floats = ResNetEvaluator(resnet, resnet.initial_weights(np.random.default_rng(0)))
    usual = for_self_play(floats, run.state.train_state.replay.planes)
    speed, evaluations = ours(game, usual, run.state.settings)
    float_speed, _ = ours(game, floats, run.state.settings)
    speeds = {
        f"{search.__name__}, {batch}": theirs(
            peer_name, resnet, run.state.settings.simulations, search, batch
        )
        for search, batch in SETTINGS
    }
    print(name, speeds, file=sys.stderr)
    best = max(speeds, key=speeds.get)
    figures = map(round, (speed, float_speed, evaluations, speeds[best]))
    return name, *figures, best, speed / speeds[best], float_speed / speeds[best]


if __name__ == "__main__":
    header = "Game", "bellmark", "With floats", "Evaluations a position", "mctx", "Its best setting"
    header += "Ratio", "With floats"
    print_table(header, map(row, sys.argv[1:] or GAMES))

"""Control flow and array updates that work in both NumPy and traced JAX.

A function that takes `xp` runs in either. With Gymnasium it runs in NumPy, and only gradient steps
use JAX. With a simulator, everything is traced into one program.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from bellmark.core.learning.schedule import Schedule
from bellmark.core.simulator import Namespace, Random
from bellmark.deep.backend.libraries import jax

Array = Any  # NumPy's or JAX's
Tree = Any  # a JAX pytree of arrays
_Tree = TypeVar("_Tree")
_MAX_PACKED_SIZE = 2**14  # Beyond this, too few of an integer's bits are left to be random.


def tree_map(function: Callable[..., Any], tree: _Tree, *others: Tree) -> _Tree:
    """`jax.tree.map`, typed to return the same kind of tree."""
    mapped: _Tree = jax.tree.map(function, tree, *others)
    return mapped


def set_at(xp: Namespace, array: Array, index: Array, values: Array) -> Array:
    """Return the array with `values` at `index`. The array passed in must not be used again."""
    if xp is not np:
        return array.at[index].set(values)
    array[index] = values
    return array


def relu(xp: Namespace, values: Array) -> Array:
    if xp is np:
        return np.maximum(values, 0)
    # The gradient of `maximum` handles ties, and that of `jax.nn.relu` keeps the input in memory.
    rectify = jax.custom_jvp(lambda inputs: xp.maximum(inputs, 0))
    rectify.defjvps(lambda tangent, outputs, _: xp.where(outputs > 0, tangent, 0))
    return rectify(values)


def split(xp: Namespace, vector: Array, offsets: list[int]) -> list[Array]:
    """Return the pieces of a vector between these offsets."""
    cut = partial(xp.split, indices_or_sections=offsets)
    if xp is np:
        return list(cut(vector))
    # Without the barrier, XLA may compute the pieces' gradients in the loop that joins them, which
    # it then cannot vectorise.
    barrier: Any = jax.lax.optimization_barrier
    apart = jax.custom_jvp(lambda whole: cut(whole))
    apart.defjvps(lambda tangent, *_: barrier(cut(tangent)))
    return list(apart(vector))


def permutations(xp: Namespace, rng: Random, count: int, size: int) -> Array:
    """Return random orders of `range(size)`, [count, size]."""
    draws = rng.uniform(size=(count, size))
    if xp is np or size > _MAX_PACKED_SIZE:
        return draws.argsort(axis=1)
    # XLA sorts one array of integers four times as fast as `argsort`'s pair of arrays.
    packed = (draws * (2**30 // size)).astype(xp.int32) * size + xp.arange(size)
    return xp.sort(packed, axis=1, stable=False) % size


def stop_gradient(xp: Namespace, values: Array) -> Array:
    return values if xp is np else jax.lax.stop_gradient(values)


def cond(xp: Namespace, condition: Array, body: Callable[[_Tree], _Tree], start: _Tree) -> _Tree:
    """Return `body(start)` if the condition holds, and otherwise `start`."""
    if xp is np:
        return body(start) if condition else start
    result: _Tree = jax.lax.cond(condition, body, lambda same: same, start)
    return result


def fori_loop(
    xp: Namespace, count: int, body: Callable[[Any, _Tree], _Tree], start: _Tree
) -> _Tree:
    """Pass `start` through `body(0, ...)`, `body(1, ...)` and so on."""
    if xp is not np:
        result: _Tree = jax.lax.fori_loop(0, count, body, start)
        return result
    for index in range(count):
        start = body(index, start)
    return start


def while_loop(
    xp: Namespace, holds: Callable[[_Tree], Array], body: Callable[[_Tree], _Tree], start: _Tree
) -> _Tree:
    """Pass `start` through `body` for as long as the condition holds."""
    if xp is not np:
        result: _Tree = jax.lax.while_loop(holds, body, start)
        return result
    while holds(start):
        start = body(start)
    return start


def linear_scan(xp: Namespace, terms: Array, factors: Array, start: Array) -> Array:
    """Return `sums[t] = terms[t] + factors[t] * sums[t - 1]`, with `start` before the first."""
    if xp is not np:
        return jax.lax.scan(
            lambda last, row: (row[0] + row[1] * last,) * 2, start, (terms, factors)
        )[1]
    sums = np.empty_like(terms)
    for time in range(len(terms)):
        start = sums[time] = terms[time] + factors[time] * start
    return sums


def is_zero(setting: Array) -> bool:
    """Return whether a setting is the constant 0 or None, so that its term can be left out."""
    return setting is None or (isinstance(setting, int | float) and setting == 0)


def schedule_value(xp: Namespace, setting: float | Schedule, step: Array) -> Array:
    """Return the value of a constant or a schedule after this many steps."""
    if not isinstance(setting, Schedule):
        return xp.float32(setting)
    progress = xp.minimum(step / float(setting.steps), 1.0)
    if setting.shape == "geometric":
        return xp.float32(setting.start * (setting.end / setting.start) ** progress)
    return xp.float32(setting.start + (setting.end - setting.start) * progress)

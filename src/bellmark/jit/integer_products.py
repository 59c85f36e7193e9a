"""A tile of a matrix product in 8-bit integers, with x86 instructions that LLVM does not choose.

Inputs are 0 to 127, so that AVX2's 16-bit sums cannot saturate. Every processor then gets the same
sums.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bellmark.jit.intrinsics import lazy_intrinsic

LARGEST = 127  # of the inputs, and in size of the weights
GROUP = 4  # One instruction multiplies and adds this many inputs for each output.
_VECTORS = 2  # of outputs in a tile
WIDEST_TILE = 16 * _VECTORS


class Tile(NamedTuple):
    """The size of a tile whose sums fit in the registers."""

    rows: int
    columns: int
    has_vnni: bool


@cache
def tile() -> Tile | None:
    """Return the tile for the processor that Numba compiles for, if it has the instructions."""
    from numba.core.registry import cpu_target

    features = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
    if "+avx512vnni" in features:
        return Tile(9, WIDEST_TILE, True)
    return Tile(5, 8 * _VECTORS, "+avxvnni" in features) if "+avx2" in features else None


def _define(
    typing: Any,
    inputs: Any,
    starts: Any,
    offsets: Any,
    weights: Any,
    affine: Any,
    added: Any,
    outputs: Any,
    first_row: Any,
    first_column: Any,
) -> Any:
    from numba import intp, void

    return void(inputs, starts, offsets, weights, affine, added, outputs, intp, intp), _generate


@lazy_intrinsic(_define)
def rectified_tile(
    inputs: NDArray[np.uint8],
    starts: NDArray[np.int64],
    offsets: NDArray[np.int64],
    weights: NDArray[np.int8],
    affine: NDArray[np.float32],
    added: NDArray[np.float32],
    outputs: NDArray[np.float32],
    first_row: int,
    first_column: int,
) -> None:
    """Write one tile of `outputs = relu(sums * affine[0] + affine[1] + added)`.

    A row's inputs are a group at each of `starts[row] + offsets`. `weights` is [groups, columns,
    GROUP], `affine` is [2, columns], and `added` has one row or as many as `outputs`.
    """
    size = tile()
    assert size is not None
    part = np.s_[first_row : first_row + size.rows, first_column : first_column + size.columns]
    groups = inputs[(starts[:, None] + offsets)[..., None] + np.arange(GROUP)]
    sums = np.einsum("rgi,gci->rc", groups, weights, dtype=np.int32)
    outputs[part] = np.maximum(sums * affine[0] + affine[1] + added, 0)[part]


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    from llvmlite import ir
    from numba.core import cgutils

    size = tile()
    assert size is not None
    lanes, word, number = size.columns // _VECTORS, ir.IntType(32), ir.IntType(64)
    integers, floats = ir.VectorType(word, lanes), ir.VectorType(ir.FloatType(), lanes)
    inputs, starts, offsets, weights, affine, added, outputs = (
        context.make_array(kind)(context, builder, array)
        for kind, array in zip(signature.args[:-2], arguments, strict=False)
    )
    first_row, first_column = arguments[-2:]
    width = builder.extract_value(outputs.shape, 1)

    def at(array: Any, index: Any, kind: Any) -> Any:
        return builder.bitcast(builder.gep(array.data, [index]), kind.as_pointer())

    def load(array: Any, index: Any, kind: Any) -> Any:
        return builder.load(at(array, index, kind), align=1)

    def row_within(array: Any, row: int) -> Any:
        """Rows past the end repeat the last."""
        wanted = builder.add(first_row, number(row))
        last = builder.sub(builder.extract_value(array.shape, 0), number(1))
        return builder.select(builder.icmp_signed("<", wanted, last), wanted, last)

    def place(row: Any, vector: int) -> Any:
        column = builder.add(first_column, number(vector * lanes))
        return builder.add(builder.mul(row, width), column)

    row_starts = [load(starts, row_within(outputs, row), number) for row in range(size.rows)]
    sums = {
        (row, vector): cgutils.alloca_once_value(builder, integers(None))
        for row, vector in np.ndindex(size.rows, _VECTORS)
    }
    with cgutils.for_range(builder, offsets.nitems) as loop:
        offset = load(offsets, loop.index, number)
        columns = [
            load(weights, builder.mul(place(loop.index, vector), number(GROUP)), integers)
            for vector in range(_VECTORS)
        ]
        for (row, vector), total in sums.items():
            group = load(inputs, builder.add(row_starts[row], offset), word)
            single = builder.insert_element(integers(None), group, word(0))
            spread = builder.shuffle_vector(single, single, integers(None))
            builder.store(
                _add_products(builder, size, builder.load(total), spread, columns[vector]), total
            )
        loop_end = builder.block
    _forbid_unrolling(builder.module, loop_end.terminator)
    for (row, vector), total in sums.items():
        scale, bias = (load(affine, place(number(it), vector), floats) for it in (0, 1))
        value = builder.fadd(builder.fmul(builder.sitofp(builder.load(total), floats), scale), bias)
        value = builder.fadd(value, load(added, place(row_within(added, row), vector), floats))
        value = builder.select(builder.fcmp_ordered(">", value, floats(None)), value, floats(None))
        builder.store(value, at(outputs, place(row_within(outputs, row), vector), floats), align=1)


def _forbid_unrolling(module: Any, branch: Any) -> None:
    """Unrolled, the sums no longer fit in the registers, and take up to three times as long."""
    from llvmlite import ir

    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.MDValue(module, [hint], name=str(len(module.metadata)))
    loop.operands = (loop, hint)  # LLVM tells loops apart by this reference to itself.
    branch.set_metadata("llvm.loop", loop)


def _add_products(builder: Any, size: Tile, sums: Any, inputs: Any, weights: Any) -> Any:
    from llvmlite import ir
    from numba.core import cgutils

    def call(name: str, result: Any, *operands: Any) -> Any:
        kind = ir.FunctionType(result, [it.type for it in operands])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{name}")
        return builder.call(function, operands)

    if size.has_vnni:
        return call(f"avx512.vpdpbusd.{32 * sums.type.count}", sums.type, sums, inputs, weights)
    as_bytes = (builder.bitcast(it, ir.VectorType(ir.IntType(8), 32)) for it in (inputs, weights))
    pairs = call("avx2.pmadd.ub.sw", ir.VectorType(ir.IntType(16), 16), *as_bytes)
    return builder.add(sums, call("avx2.pmadd.wd", sums.type, pairs, pairs.type([1] * 16)))

"""Converts a traced JAX function to an ONNX graph.

Any network can be exported, including a custom one, if each of its primitives has a rule here.
"""

from collections.abc import Callable, Mapping, Sequence
from string import ascii_lowercase
from typing import Any, NamedTuple, cast

import numpy as np
from jax.extend.core import ClosedJaxpr, Literal
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from bellmark.core.errors import BellmarkError
from bellmark.deep.backend.libraries import jax

OPSET = 17

Shape = Sequence[Any]  # Each side is a number, or else a multiple of the size of the batch.


class Port(NamedTuple):
    """An input or output of the ONNX model."""

    name: str
    shape: tuple[int, ...]  # without the batch
    dtype: Any
    origin: Any = None  # Subtracted from an input in its own precision, before the cast to float32.

    def value_info(self) -> ValueInfoProto:
        return helper.make_tensor_value_info(self.name, _type(self.dtype), ["batch", *self.shape])


class _Operation(NamedTuple):
    inputs: list[str]
    input_avals: list[Any]  # the shape and type of each input
    result: Any  # and of the output
    options: Mapping[str, Any]


def to_graph(
    function: Callable[..., Any], inputs: Sequence[Port], outputs: Sequence[Port]
) -> GraphProto:
    """Return the graph that applies a function of one example to a batch of any size."""
    (batch,) = jax.export.symbolic_shape("batch")
    with jax.enable_x64(False):
        kinds = [port.dtype if port.origin is None else np.float32 for port in inputs]
        narrow = list(map(jax.dtypes.canonicalize_dtype, kinds))
        shapes = [(batch, *port.shape) for port in inputs]
        traced = jax.make_jaxpr(jax.vmap(function))(*map(jax.ShapeDtypeStruct, shapes, narrow))
    graph = _Graph(inputs[0].name)
    results = graph.call(traced, list(map(graph.cast, map(graph.read, inputs), narrow)))
    for result, port in zip(results, outputs, strict=True):
        graph.nodes.append(helper.make_node("Cast", [result], [port.name], to=_type(port.dtype)))
    nodes, constants = graph.prune({port.name for port in outputs})
    ins, outs = ([port.value_info() for port in ports] for ports in (inputs, outputs))
    return helper.make_graph(nodes, "policy", ins, outs, constants)


class _Graph:
    def __init__(self, first_input: str) -> None:
        self.nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._before_reshaping: dict[str, str] = {}
        self._batch_size = self.add("Shape", first_input, end=1)

    def add(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"/{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        name = f"/Constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def cast(self, value: str, dtype: Any) -> str:
        return self.add("Cast", value, to=_type(dtype))

    def read(self, port: Port) -> str:
        if port.origin is None:
            return port.name
        kind = port.origin.dtype
        return self.add("Sub", self.cast(port.name, kind), self.constant(port.origin, kind))

    def reshape(self, value: str, shape: Shape) -> str:
        value = self._before_reshaping.get(value, value)
        sides = [side if isinstance(side, int) else -1 for side in shape]
        reshape = self.add("Reshape", value, self.constant(sides))
        self._before_reshaping[reshape] = value
        return reshape

    def transpose(self, value: str, order: Sequence[int]) -> str:
        order = list(map(int, order))
        return value if order == sorted(order) else self.add("Transpose", value, perm=order)

    def broadcast(self, value: str, sides: Shape, shape: Shape, axes: Sequence[int]) -> str:
        """Broadcast an array to `shape`, in which its own dimensions become `axes`."""
        placed = dict(zip(axes, sides, strict=True))
        aligned = [placed.get(axis, 1) for axis in range(len(shape))]
        value = self.reshape(value, aligned)
        repeats = [1 if old == new else new for old, new in zip(aligned, shape, strict=True)]
        if all(count == 1 for count in repeats):
            return value
        counts = [self.constant([n]) if isinstance(n, int) else self._batch_size for n in repeats]
        return self.add("Expand", value, self.add("Concat", *counts, axis=0))

    def call(self, function: Any, arguments: list[str]) -> list[str]:
        """Add the operations of a jaxpr, and return the names of its results."""
        body, consts = function, list[Any]()
        if isinstance(function, ClosedJaxpr):
            body, consts = function.jaxpr, function.consts
        names = dict(zip(body.invars, arguments, strict=True))
        for variable, value in zip(body.constvars, consts, strict=True):
            names[variable] = self.constant(value, variable.aval.dtype)

        def name_of(atom: Any) -> str:
            if isinstance(atom, Literal):
                return self.constant(atom.val, cast(Any, atom.aval).dtype)
            return names[atom]

        for equation in body.eqns:
            results = self._add_equation(equation, list(map(name_of, equation.invars)))
            names.update(zip(equation.outvars, results, strict=True))
        return list(map(name_of, body.outvars))

    def prune(self, outputs: set[str]) -> tuple[list[NodeProto], list[TensorProto]]:
        """Return only the nodes and the constants that the outputs depend on."""
        needed, nodes = set(outputs), []
        for node in reversed(self.nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        return nodes[::-1], [constant for constant in self._constants if constant.name in needed]

    def _add_equation(self, equation: Any, inputs: list[str]) -> list[str]:
        name, options = equation.primitive.name, equation.params
        if name in _CALLS:
            return self.call(options[_CALLS[name]], inputs)
        if name in _OPERATORS:
            return [self.add(_OPERATORS[name], *inputs)]
        if name not in _RULES:
            raise _unsupported(f"JAX's {name}")
        input_avals = [atom.aval for atom in equation.invars]
        results = _RULES[name](
            self, _Operation(inputs, input_avals, equation.outvars[0].aval, options)
        )
        return [results] if isinstance(results, str) else results


def _type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _unsupported(what: str) -> BellmarkError:
    return BellmarkError(
        f"The network uses {what}, which cannot be written as ONNX. Build it from products, "
        "convolutions, pooling, reductions and elementwise functions, or serve the loaded run."
    )


def _scalar(graph: _Graph, op: _Operation, value: float) -> str:
    return graph.constant(value, op.result.dtype)


def _dot_general(graph: _Graph, op: _Operation) -> str:
    (summed, batched), ranks = (
        op.options["dimension_numbers"],
        [aval.ndim for aval in op.input_avals],
    )
    if not batched[0] and ranks[1] == 2 and tuple(map(tuple, summed)) == ((ranks[0] - 1,), (0,)):
        return graph.add("MatMul", *op.inputs)
    left, right = list(ascii_lowercase[: ranks[0]]), list(ascii_lowercase[-ranks[1] :])
    for mine, theirs in [*zip(*summed, strict=True), *zip(*batched, strict=True)]:
        right[theirs] = left[mine]
    free = [axis for axis in left + right if (axis in left) != (axis in right)]
    terms = map("".join, (left, right, [left[axis] for axis in batched[0]] + free))
    return graph.add("Einsum", *op.inputs, equation="{},{}->{}".format(*terms))


def _convolution(graph: _Graph, op: _Operation) -> str:
    options = op.options
    if set(options["lhs_dilation"]) != {1} or options["batch_group_count"] != 1:
        raise _unsupported("a transposed convolution")
    image, kernel, result = options["dimension_numbers"]
    convolved = graph.add(
        "Conv",
        *map(graph.transpose, op.inputs, (image, kernel)),
        strides=options["window_strides"],
        pads=_pads(options["padding"]),
        dilations=options["rhs_dilation"],
        group=options["feature_group_count"],
    )
    return graph.transpose(convolved, np.argsort(result).tolist())


def _pooling(graph: _Graph, op: _Operation, kind: str, **attributes: int) -> str:
    names = "window_dimensions", "window_strides", "padding"
    windows, strides, padding = (op.options[name] for name in names)
    if {*op.options["base_dilation"], *op.options["window_dilation"]} != {1}:
        raise _unsupported("dilated pooling")
    moving = [axis for axis in range(len(windows)) if windows[axis] * strides[axis] > 1]
    order = [axis for axis in range(len(windows)) if axis not in moving] + moving
    sides = [op.input_avals[0].shape[axis] for axis in moving]
    pooled = graph.add(
        kind,
        graph.reshape(graph.transpose(op.inputs[0], order), [-1, 1, *sides]),
        kernel_shape=[windows[axis] for axis in moving],
        strides=[strides[axis] for axis in moving],
        pads=_pads([padding[axis] for axis in moving]),
        **attributes,
    )
    pooled = graph.reshape(pooled, [op.result.shape[axis] for axis in order])
    return graph.transpose(pooled, np.argsort(order).tolist())


def _window_sum(graph: _Graph, op: _Operation) -> str:
    size = _scalar(graph, op, np.prod(op.options["window_dimensions"]))
    return graph.add("Mul", _pooling(graph, op, "AveragePool", count_include_pad=1), size)


def _pads(padding: Sequence[Sequence[int]]) -> list[int]:
    return [int(pair[end]) for end in (0, 1) for pair in padding]


def _pad(graph: _Graph, op: _Operation) -> str:
    padding = op.options["padding_config"]
    if any(between for _, _, between in padding):
        raise _unsupported("padding between elements")
    return graph.add("Pad", op.inputs[0], graph.constant(_pads(padding)), op.inputs[1])


def _gather(graph: _Graph, op: _Operation) -> str:
    dimensions, (table, index_aval) = op.options["dimension_numbers"], op.input_avals
    axis, *others = dimensions.start_index_map
    whole = (*table.shape[:axis], 1, *table.shape[axis + 1 :])
    is_plain = dimensions.collapsed_slice_dims == (axis,) and op.options["slice_sizes"] == whole
    if others or dimensions.operand_batching_dims or not is_plain:
        raise _unsupported("indexing along several axes at once")
    indices = graph.reshape(op.inputs[1], index_aval.shape[:-1])
    kept = list(dimensions.offset_dims)
    indexed = [dimension for dimension in range(op.result.ndim) if dimension not in kept]
    found = graph.add("Gather", op.inputs[0], indices, axis=int(axis))
    return graph.transpose(found, np.argsort(kept[:axis] + indexed + kept[axis:]).tolist())


def _add_slice(graph: _Graph, value: str, *cuts: tuple[int, int, int, int]) -> str:
    """Each cut is a start, a stop, an axis and a step."""
    return graph.add("Slice", value, *map(graph.constant, zip(*cuts, strict=True)))


def _slice(graph: _Graph, op: _Operation) -> str:
    starts, stops = op.options["start_indices"], op.options["limit_indices"]
    steps = op.options["strides"] or [1] * len(starts)
    cuts = zip(starts, stops, range(len(starts)), steps, strict=True)
    return _add_slice(graph, op.inputs[0], *(cut for cut in cuts if isinstance(cut[1], int)))


def _split(graph: _Graph, op: _Operation) -> list[str]:
    sizes, axis = op.options["sizes"], op.options["axis"]
    spans = zip(sizes, np.cumsum(sizes), strict=True)
    return [_add_slice(graph, op.inputs[0], (stop - size, stop, axis, 1)) for size, stop in spans]


def _concatenate(graph: _Graph, op: _Operation) -> str:
    axis = op.options["dimension"]
    parts = [
        name for name, aval in zip(op.inputs, op.input_avals, strict=True) if aval.shape[axis] != 0
    ]
    return graph.add("Concat", *parts, axis=axis)


def _stack(graph: _Graph, op: _Operation) -> str:
    axis = op.options["axis"]
    parts = [graph.add("Unsqueeze", name, graph.constant([axis])) for name in op.inputs]
    return graph.add("Concat", *parts, axis=axis)


def _reshape(graph: _Graph, op: _Operation) -> str:
    value = graph.transpose(op.inputs[0], op.options.get("dimensions") or ())
    return graph.reshape(value, op.result.shape)


def _iota(graph: _Graph, op: _Operation) -> str:
    axis, shape = op.options["dimension"], op.result.shape
    counts = graph.constant(np.arange(shape[axis]), op.result.dtype)
    return graph.broadcast(counts, [shape[axis]], shape, [axis])


def _select(graph: _Graph, op: _Operation) -> str:
    if op.input_avals[0].dtype != bool:
        raise _unsupported("a choice among more than two arrays")
    return graph.add("Where", op.inputs[0], op.inputs[2], op.inputs[1])


def _reduction(kind: str) -> Callable[[_Graph, _Operation], str]:
    def reduced(graph: _Graph, op: _Operation) -> str:
        value = graph.cast(op.inputs[0], np.int32) if op.result.dtype == bool else op.inputs[0]
        extreme = graph.add(kind, value, axes=op.options["axes"], keepdims=0)
        return graph.cast(extreme, op.result.dtype)

    return reduced


def _arg_reduction(kind: str) -> Callable[[_Graph, _Operation], str]:
    return lambda graph, op: graph.cast(
        graph.add(kind, *op.inputs, axis=op.options["axes"][0], keepdims=0), op.result.dtype
    )


# Primitives that only call another function, by the option that holds it.
_CALLS = dict(jit="jaxpr", remat2="jaxpr") | dict.fromkeys(
    ("closed_call", "custom_jvp_call", "custom_vjp_call"), "call_jaxpr"
)
# Primitives that are one ONNX operator.
_SAME_NAME = "abs add and ceil cos div erf exp floor log max min mul neg not or pow round sign sin"
_OPERATORS = (
    {name: name.capitalize() for name in [*_SAME_NAME.split(), "sqrt", "sub", "tanh"]}
    | dict(eq="Equal", ge="GreaterOrEqual", gt="Greater", le="LessOrEqual", lt="Less")
    | dict(add_any="Add", logistic="Sigmoid", copy="Identity", stop_gradient="Identity")
)
_RULES: dict[str, Callable[[_Graph, _Operation], str | list[str]]] = {
    "argmax": _arg_reduction("ArgMax"),
    "argmin": _arg_reduction("ArgMin"),
    "broadcast_in_dim": lambda graph, op: graph.broadcast(
        op.inputs[0], op.input_avals[0].shape, op.result.shape, op.options["broadcast_dimensions"]
    ),
    "concatenate": _concatenate,
    "conv_general_dilated": _convolution,
    "convert_element_type": lambda graph, op: graph.cast(op.inputs[0], op.result.dtype),
    "dot_general": _dot_general,
    "erfc": lambda graph, op: graph.add("Sub", _scalar(graph, op, 1), graph.add("Erf", *op.inputs)),
    "expm1": lambda graph, op: graph.add(
        "Sub", graph.add("Exp", *op.inputs), _scalar(graph, op, 1)
    ),
    "gather": _gather,
    "integer_pow": lambda graph, op: graph.add(
        "Pow", *op.inputs, _scalar(graph, op, op.options["y"])
    ),
    "iota": _iota,
    "log1p": lambda graph, op: graph.add(
        "Log", graph.add("Add", *op.inputs, _scalar(graph, op, 1))
    ),
    "ne": lambda graph, op: graph.add("Not", graph.add("Equal", *op.inputs)),
    "pad": _pad,
    "reduce_and": _reduction("ReduceMin"),
    "reduce_max": _reduction("ReduceMax"),
    "reduce_min": _reduction("ReduceMin"),
    "reduce_or": _reduction("ReduceMax"),
    "reduce_sum": lambda graph, op: graph.add(
        "ReduceSum",
        *op.inputs,
        graph.constant(op.options["axes"]),
        keepdims=0,
        noop_with_empty_axes=1,
    ),
    "reduce_window_max": lambda graph, op: _pooling(graph, op, "MaxPool"),
    "reduce_window_sum": _window_sum,
    "reshape": _reshape,
    "rsqrt": lambda graph, op: graph.add("Reciprocal", graph.add("Sqrt", *op.inputs)),
    "select_n": _select,
    "slice": _slice,
    "split": _split,
    "square": lambda graph, op: graph.add("Mul", *op.inputs, *op.inputs),
    "squeeze": lambda graph, op: graph.reshape(op.inputs[0], op.result.shape),
    "stack": _stack,
    "transpose": lambda graph, op: graph.transpose(op.inputs[0], op.options["permutation"]),
}

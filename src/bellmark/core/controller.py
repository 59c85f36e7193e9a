"""Policies that see only observations, and the finite-state controller."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from bellmark.core.arrays import Integers
from bellmark.core.errors import BellmarkError
from bellmark.core.labels import Label, Labels
from bellmark.core.policy import Carry, Policy

if TYPE_CHECKING:
    import polars as pl

ANY = -1  # In an edge, it stands for every node or observation that has no edge of its own.
NO_NODE = -1


class ObservationPolicy(Policy):
    """A policy for a `POMDP`, from its labelled observations to its labelled actions.

    Nothing has been observed before the first action, so the first observation is None.
    """

    def table(self) -> "pl.DataFrame | None":
        """Return the policy in a form that `evaluate` reads back, if it has one."""
        return None

    @staticmethod
    def check_first(observations: Iterable[Label]) -> None:
        for observation in observations:
            if observation is not None:
                raise BellmarkError(
                    f"The first observation of the episode is {observation!r:.200}, but nothing "
                    "is observed before the first action. Pass None at the first step."
                )


class Graph(NamedTuple):
    """The nodes and edges of a controller, by position. It begins at node 0."""

    action: Integers  # [nodes]
    source: Integers  # [edges]: a node, or ANY
    observation: Integers  # [edges]: or ANY
    target: Integers  # [edges]


class FiniteController(ObservationPolicy):
    """A policy graph: each node takes an action, and the observation chooses the next node.

    Args:
        nodes: For each node, `(action, next)`. `next` is a node, or `{observation: node}`, in which
            the key `...` stands for all other observations. The first node is the start.
    """

    nodes: Labels
    actions: Labels
    observations: Labels
    graph: Graph

    def __init__(self, nodes: Mapping[Label, tuple[Label, Any]]) -> None:
        if not (isinstance(nodes, Mapping) and nodes):
            raise BellmarkError(f"The nodes are {nodes!r:.200}. Give {{node: (action, next)}}.")
        self.nodes = Labels("node", list(nodes))
        actions: dict[Label, int] = {}
        observations: dict[Label, int] = {}
        taken, edges = [], []
        for source, (node, rule) in enumerate(nodes.items()):
            if not (isinstance(rule, tuple | list) and len(rule) == 2):
                raise BellmarkError(
                    f"The node {node!r} is {rule!r}. Give (action, next node) or "
                    "(action, {observation: next node})."
                )
            action, after = rule
            if isinstance(action, Mapping | list):
                raise BellmarkError(f"The node {node!r} takes {action!r}. Give it one action.")
            taken.append(actions.setdefault(action, len(actions)))
            for seen, target in (after if isinstance(after, Mapping) else {...: after}).items():
                key = ANY if seen is ... else observations.setdefault(seen, len(observations))
                edges.append((source, key, self.nodes.index(target)))
        self.actions = Labels("action", list(actions))
        self.observations = Labels("observation", list(observations))
        self.graph = Graph(np.array(taken), *np.array(edges, np.int64).reshape(-1, 3).T)

    @classmethod
    def of(
        cls, graph: Graph, actions: Labels, observations: Labels, nodes: Labels | None = None
    ) -> Self:
        """Return the controller with this graph. By default its nodes are numbered."""
        controller = cls.__new__(cls)
        controller.graph, controller.actions, controller.observations = graph, actions, observations
        controller.nodes = nodes or Labels("node", range(len(graph.action)))
        return controller

    def relabelled(self, actions: Labels, observations: Labels) -> "FiniteController":
        """Return the same controller, with a graph of positions among a model's labels."""
        if actions is self.actions and observations is self.observations:
            return self
        action = np.array([*map(actions.index, self.actions)])[self.graph.action]
        seen = np.array([*map(observations.index, self.observations), ANY])[self.graph.observation]
        graph = self.graph._replace(action=action, observation=seen)
        return self.of(graph, actions, observations, self.nodes)

    def following(self, nodes: Integers, observations: Integers) -> Integers:
        """Return the node that follows each node and observation, or NO_NODE."""
        keys, targets = self._lookup
        found = np.full(len(nodes), NO_NODE)
        for node, seen in (ANY, observations), (nodes, ANY), (nodes, observations):
            wanted = self._key(node, seen)
            place = np.searchsorted(keys, wanted)
            found = np.where(keys[place] == wanted, targets[place], found)
        return found

    def missing_edge(self, node: int, observation: Label) -> BellmarkError:
        return BellmarkError(
            f"The policy does not say what to do when {observation!r} is observed after the action "
            f"{self.actions[self.graph.action[node]]!r}, at its node {self.nodes[node]!r}. Add "
            "that observation. A solution's controller holds only for its own model and horizon."
        )

    def initial_state(self, count: int) -> Integers:
        return np.full(count, NO_NODE)

    def act(
        self, observations: Iterable[Any], carry: Carry, *, mask: Any = None, time: Any = None
    ) -> tuple[list[Label], Integers]:
        labels = list(observations)
        if (carry == NO_NODE).all():
            self.check_first(labels)
            nodes = np.zeros_like(carry)
        else:
            seen = [ANY if at is None else at for at in map(self.observations.find, labels)]
            nodes = self.following(carry, np.array(seen))
            for lost in np.flatnonzero(nodes == NO_NODE)[:1]:
                raise self.missing_edge(carry[lost], labels[lost])
        return [self.actions[action] for action in self.graph.action[nodes]], nodes

    def to_frame(self) -> "pl.DataFrame":
        """Return a row for each edge, from the start. An empty observation means any other."""
        import polars as pl

        from bellmark.core.results.dataframes import label_column

        action, *edges = self.graph
        last = np.setdiff1d(np.arange(len(action)), self.graph.source)
        columns = np.hstack([edges, [last, np.full_like(last, ANY), np.full_like(last, NO_NODE)]])
        source, observation, target = columns[:, np.argsort(columns[0], kind="stable")]
        return pl.DataFrame(
            [
                label_column("node", self.nodes, source),
                label_column("action", self.actions, action[source]),
                label_column("observation", self.observations, observation),
                label_column("next_node", self.nodes, target),
            ]
        )

    def _key(self, node: Any, observation: Any) -> Any:
        return (node + 1) * (len(self.observations) + 1) + observation + 1

    @cached_property
    def _lookup(self) -> tuple[Integers, Integers]:
        """The edges' sorted keys, then one that is above all, and their targets."""
        _, source, observation, target = self.graph
        keys = np.append(self._key(source, observation), np.iinfo(np.int64).max)
        order = np.argsort(keys, kind="stable")
        return keys[order], np.append(target, NO_NODE)[order]

    def __repr__(self) -> str:
        return f"<controller of {len(self.nodes):,} node{'s' * (len(self.nodes) > 1)}>"

"""Admission and service rate control for tandem queues."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Annotated

import numpy as np

from bellmark.core.mdp import MDP
from bellmark.core.parameter_limits import Limits
from bellmark.models.builders.functions import from_function
from bellmark.problems.overrides import by_pair, with_measures
from bellmark.problems.parameters import Amount, Count, Positive, check_size

Jobs = tuple[int, ...]  # How many are at each queue.
Control = tuple[str, *tuple[float, ...]]  # "admit" or "reject", then the rate of each server.


def queue(
    *,
    queues: Annotated[int, Limits(at_least=1, at_most=4)] = 2,
    capacity: Count = 15,
    arrival_rate: Positive = 1,
    service_rates: Sequence[Amount] = (0.5, 1.0, 1.5, 2.0),
    holding_cost: Amount = 1,
    effort_cost: Amount = 2,
    rejection_cost: Amount = 20,
) -> MDP:
    """A job passes through each queue in turn, and waits where it is while the next one is full.

    The process is uniformised: a step is one tick of a Poisson clock, and pays the current cost
    rate. So the average cost per step is the cost per unit of time.
    """
    check_size(2 * ((capacity + 1) * len(service_rates)) ** queues * (queues + 2))
    clock = arrival_rate + queues * max(service_rates)

    def outcomes(jobs: Jobs, control: Control) -> Iterator[tuple[float, Jobs, float]]:
        admission, *rates = control
        events = []
        cost = holding_cost * sum(jobs) + effort_cost * sum(rate**2 for rate in rates)
        if admission == "admit" and jobs[0] < capacity:
            events.append((arrival_rate, (jobs[0] + 1, *jobs[1:])))
        else:
            cost += rejection_cost * arrival_rate
        for server, rate in enumerate(rates):
            after = [*jobs, 0]  # The last entry counts departures.
            after[server] -= 1
            after[server + 1] += 1
            if after[server] >= 0 and after[server + 1] <= capacity:
                events.append((rate, tuple(after[:-1])))
        for rate, reached in events:
            yield rate / clock, reached, cost
        yield max(0, 1 - sum(rate for rate, _ in events) / clock), jobs, cost

    line = from_function(
        outcomes,
        actions=list(product(["reject", "admit"], *[dict.fromkeys(service_rates)] * queues)),
        states=list(product(range(capacity + 1), repeat=queues)),
        start=(0,) * queues,
        minimize=True,
        average=True,
    )
    rejects = np.array([control[0] == "reject" for control in line.actions])[line.pair_action]
    is_full = by_pair(line, [jobs[0] == capacity for jobs in line.states])
    line = with_measures(
        line,
        jobs=by_pair(line, list(map(sum, line.states))),
        rejected=arrival_rate * np.maximum(rejects, is_full),
    )
    numbers = range(1, queues + 1)
    return replace(
        line,
        states=line.states.named([f"queue_{number}" for number in numbers]),
        actions=line.actions.named(["arrivals", *(f"rate_{number}" for number in numbers)]),
    )

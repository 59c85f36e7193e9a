"""Reliability models whose policies take very long to end, and their solution in 400 digits."""

from decimal import Decimal, localcontext

import bellmark as bm


def from_events(events, actions, start, is_end, reward=lambda state, action: 1.0, **options):
    """Build from `events(state, action)`, which lists (rate, next state)."""

    def outcomes(state, action):
        listed = [(rate, target) for rate, target in events(state, action) if rate]
        total = sum(rate for rate, _ in listed)
        return [
            (rate / total, "end" if is_end(target) else target, reward(state, action))
            for rate, target in listed
        ]

    return bm.from_function(
        outcomes, actions=actions, start=start, terminal="end", discount=1, **options
    )


def buffer(places, slow=0.5, fast=0.7, **options):
    """The time until a buffer overflows."""

    def events(length, server):
        service = slow if server == "slow" else fast
        return [(0.2, length + 1), (service, max(length - 1, 0)), (0.8 - service, length)]

    return from_events(events, ["slow", "fast"], 0, lambda length: length > places, **options)


def two_queues(places, arrivals=(0.02, 0.03), **options):
    """One server chooses between two queues, until either overflows."""

    def events(state, served):
        first, second = state
        after = (max(first - 1, 0), second) if served == 0 else (first, max(second - 1, 0))
        rate = 0.6 if served == 0 else 0.5
        return [
            (arrivals[0], (first + 1, second)),
            (arrivals[1], (first, second + 1)),
            (rate, after),
            (0.7 - rate, state),
        ]

    return from_events(events, [0, 1], (0, 0), lambda state: max(state) > places, **options)


def tandem(places, **options):
    """Two queues in a row, one of which gets a second server, until too many are waiting."""

    def events(state, helped):
        first, second = state
        return [
            (0.02, (first + 1, second)),
            (0.6 if helped == 0 else 0.3, (first - 1, second + 1) if first else state),
            (0.7 if helped == 1 else 0.4, (first, max(second - 1, 0))),
        ]

    return from_events(events, [0, 1], (0, 0), lambda state: sum(state) > places, **options)


def repairable(spares, failure=1e-4, **options):
    """Three kinds of part share one repairer, until a kind has no spare left."""

    def events(down, repaired):
        def changed(kind, change):
            return tuple(max(count + change * (k == kind), 0) for k, count in enumerate(down))

        failures = [(failure * (kind + 1), changed(kind, 1)) for kind in range(3)]
        return [*failures, (0.3 + 0.2 * repaired, changed(repaired, -1)), (0.2, down)]

    return from_events(events, [0, 1, 2], (0, 0, 0), lambda down: max(down) > spares, **options)


def wells(depth, **options):
    """A walk that is drawn to the middle of each of three valleys, with rewards of both signs."""

    def events(place, push):
        inward = 1 if place % (2 * depth) < depth else -1
        return [(0.9, place + inward), (0.05, place - inward), (0.02, place + push)]

    def reward(place, push):
        return [1.0, -3.0, 2.0][place // (2 * depth)] + 0.01 * push

    return from_events(
        events, [-1, 1], depth, lambda place: not 0 <= place < 6 * depth, reward, **options
    )


def haddad_monmege(n, choices, **options):
    """The probability of reaching 0. In the middle, choose the probability of heading that way.

    The choice "stop" takes a half at once.
    """

    def outcomes(place, choice):
        if choice == "stop":
            return [(0.5, 0, 1), (0.5, 2 * n, 0)]
        if place == n:
            return [(choice, n - 1, 0), (1 - choice, n + 1, 0)]
        onward = place - 1 if place < n else place + 1
        return [(0.5, onward, float(onward == 0)), (0.5, n, 0)]

    return bm.from_function(
        outcomes,
        actions=lambda place: choices if place == n else ["go"],
        start=n,
        terminal=[0, 2 * n],
        discount=1,
        **options,
    )


def precise_check(solution):
    """Return the policy's true values, and the states in which another action is better."""
    mdp, rows = solution.mdp, solution.mdp.rows
    acting = [state for state in range(len(mdp.states)) if not mdp.is_terminal[state]]

    def row_of(pair):
        outcomes = range(rows.first_outcome[pair], rows.first_outcome[pair + 1])
        total = sum(Decimal(rows.probability[outcome]) for outcome in outcomes)
        row = {"reward": Decimal(0)}
        for outcome in outcomes:
            probability, target = (
                Decimal(rows.probability[outcome]) / total,
                rows.next_state[outcome],
            )
            reward = (
                rows.reward[pair] if mdp.outcome_reward is None else mdp.outcome_reward[outcome]
            )
            row["reward"] += probability * Decimal(reward)
            row[target] = row.get(target, 0) + probability
        return row

    def worth(row):
        return sum(weight * values.get(target, 0) for target, weight in row.items())

    def is_better(row, state):
        """Whether it gains more than the rounding of its probabilities could explain."""
        changes = (
            p * abs(values.get(t, 0) - values[state]) for t, p in row.items() if t != "reward"
        )
        return worth(row) - values[state] > sum(changes, Decimal("1e-200")) * Decimal("1e-12")

    with localcontext(prec=400):
        system = {state: row_of(solution.pairs[state]) for state in acting}
        for state in reversed(acting):  # Gaussian elimination
            pivot = 1 - system[state].pop(state, 0)
            system[state] = {target: weight / pivot for target, weight in system[state].items()}
            for other in acting:
                if other < state and (factor := system[other].pop(state, 0)):
                    for target, weight in system[state].items():
                        system[other][target] = system[other].get(target, 0) + factor * weight
        values = {"reward": 1}
        for state in acting:
            values[state] = worth(system[state])
        improvable = [
            mdp.states[state]
            for state in acting
            if any(is_better(row_of(pair), state) for pair in mdp.pairs_of(state))
        ]
    sign = -1 if mdp.minimize else 1
    return [sign * float(values.get(state, 0)) for state in range(len(mdp.states))], improvable

"""An oracle for small models: every deterministic policy, valued in exact fractions."""

import itertools
import math
from fractions import Fraction

import numpy as np

import bellmark as bm
from bellmark.core.post_decision import PostDecisionMDP

SWINGS, BOTH = "swings", "both infinities"  # The two ways in which a total can fail to exist.


def random_model(seed, rare=False):
    """Return a few states that are rich in zero rewards, ties and closed loops."""
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 7))
    rewards = [[0, 0, 0, -1, 1], [0, 0, -1, -2, -0.3], [0, 0, 0, 0, 1], [0, -3, -2, -1, 0.7, 2],
               [-1, -2, -0.1]][rng.integers(5)]  # fmt: skip
    weights = [1, 1, 2, 1e-9] if rare else [1, 1, 2, 3]
    widest, table = rng.integers(1, 4), {}
    for state in range(count):
        for action in range(rng.integers(1, 4) if state == 0 or rng.random() < 0.85 else 0):
            targets = rng.integers(count, size=rng.integers(1, widest + 1))
            targets[rng.random(len(targets)) < 0.15] = state
            chances = rng.choice(weights, len(targets))
            paid = rng.choice(rewards, len(targets) if rng.random() < 0.1 else 1)
            outcomes = zip(chances / chances.sum(), targets.tolist(), itertools.cycle(paid))
            table.setdefault(state, {})[action] = list(outcomes)
    return model_of(table, states=range(count))


def model_of(table, states=None, **options):
    """Build from {state: {action: [(probability, next state, reward)]}}. Other states end."""
    if states is None:
        arrivals = (o[1] for actions in table.values() for row in actions.values() for o in row)
        states = list(dict.fromkeys([*table, *arrivals]))
    return bm.from_function(
        lambda state, action: table[state][action],
        actions=lambda state: list(table.get(state, ())),
        states=states,
        **options,
    )


def policies(mdp):
    return itertools.product(*(mdp.pairs_of(state) or [None] for state in range(len(mdp.states))))


def chosen_pairs(solution):
    ends = solution.mdp.is_terminal
    return [None if end else int(pair) for pair, end in zip(solution.pairs, ends, strict=True)]


def exact_row(mdp, pair):
    """Return a pair's exactly normalised {next state: chance}, and its exact mean reward."""
    rows, paid_by_outcome, decided, stored = mdp.rows, mdp.outcome_reward, 0, pair
    if isinstance(mdp, PostDecisionMDP):
        rows, paid_by_outcome = mdp.shared.after, mdp.after_reward
        decided, stored = Fraction(mdp.decision_reward[pair]), mdp.shared.post_state[pair]
    outcomes = range(rows.first_outcome[stored], rows.first_outcome[stored + 1])
    mass = sum(Fraction(rows.probability[outcome]) for outcome in outcomes)
    row, reward = {}, decided
    for outcome in outcomes:
        chance, target = Fraction(rows.probability[outcome]) / mass, int(rows.next_state[outcome])
        row[target] = row.get(target, 0) + chance
        paid = rows.reward[stored] if paid_by_outcome is None else paid_by_outcome[outcome]
        reward += chance * Fraction(paid)
    return row, reward if mdp.pair_reward[pair] else Fraction(0)


class Chain:
    """One policy. A terminal state is a loop that pays nothing."""

    def __init__(self, mdp, pairs):
        found = [
            ({state: 1}, Fraction(0)) if pair is None else exact_row(mdp, pair)
            for state, pair in enumerate(pairs)
        ]
        self.rows, self.rewards = zip(*found, strict=True)
        self.states = range(len(pairs))
        self.reach = [{state, *self.rows[state]} for state in self.states]
        for via, state in itertools.product(self.states, repeat=2):
            if via in self.reach[state]:
                self.reach[state] |= self.reach[via]
        self.classes = {
            frozenset(self.reach[state])
            for state in self.states
            if all(state in self.reach[other] for other in self.reach[state])
        }

    def until(self, stops, rewards, discount=1):
        """Return the expected sum of rewards until a state in `stops`, which adds its own."""
        table = [
            [
                int(i == j) - (i not in stops) * discount * self.rows[i].get(j, 0)
                for j in self.states
            ]
            + [stops.get(i, rewards[i])]
            for i in self.states
        ]
        for i in self.states:
            table[i] = [Fraction(entry) / table[i][i] for entry in table[i]]
            for other in self.states:
                if other != i and (factor := table[other][i]):
                    table[other] = [
                        a - factor * b for a, b in zip(table[other], table[i], strict=True)
                    ]
        return [row[-1] for row in table]

    def long_run(self, numbers):
        """Return the long-run mean of a number per state, from the trips between returns."""
        homes = {min(members): 0 for members in self.classes}
        sums, steps = self.until(homes, numbers), self.until(homes, [1] * len(numbers))
        for home in homes:
            row = self.rows[home].items()
            trip = numbers[home] + sum(chance * sums[target] for target, chance in row)
            homes[home] = trip / (1 + sum(chance * steps[target] for target, chance in row))
        return self.until(homes, [0] * len(numbers))

    def discounted(self, discount):
        return self.until({}, self.rewards, Fraction(discount))

    def gains(self):
        return self.long_run(self.rewards)

    def biases(self):
        extra = [reward - gain for reward, gain in zip(self.rewards, self.gains(), strict=True)]
        relative = self.until({min(members): 0 for members in self.classes}, extra)
        return [own - mean for own, mean in zip(relative, self.long_run(relative), strict=True)]

    def totals(self):
        gains, sizes, fates = self.gains(), self.long_run(list(map(abs, self.rewards))), {}
        for members in self.classes:
            gain, size = gains[min(members)], sizes[min(members)]
            swings = abs(gain) < 5e-15 * size
            fates[min(members)] = SWINGS if swings else math.copysign(math.inf, gain) if gain else 0
        totals = self.until(dict.fromkeys(fates, 0), self.rewards)
        for state in self.states:
            met = {fate for home, fate in fates.items() if home in self.reach[state] and fate}
            if met:
                totals[state] = SWINGS if SWINGS in met else BOTH if len(met) > 1 else met.pop()
        return totals

"""Small models in the post-decision form."""

import numpy as np

from bellmark.core.labels import Labels
from bellmark.models.assemble.build import assemble
from bellmark.models.assemble.draft import PostDecisionDraft


def split_model(decisions, outcomes, count, **options):
    """Build from {(state, action): (post, reward)} and [[(probability, next state, reward)]]."""
    (state, action), (post, paid) = (
        zip(*part, strict=True) for part in (decisions, decisions.values())
    )
    probability, next_state, reward = zip(*(o for row in outcomes for o in row), strict=True)
    draft = PostDecisionDraft(
        states=Labels("state", range(count)),
        actions=Labels("action", range(max(action) + 1)),
        post_states=range(len(outcomes)),
        state=np.array(state),
        action=np.array(action),
        post_state=np.array(post),
        decision_reward=np.array(paid, float),
        first_outcome=np.cumsum([0, *map(len, outcomes)]),
        next_state=np.array(next_state),
        probability=np.array(probability, float),
        outcome_reward=np.array(reward, float),
        ends=~np.isin(np.arange(count), state),
    )
    return assemble(draft, options)


def random_split_model(seed, largest=6, **options):
    """Return a few states that are rich in zero rewards, ties, closed loops and endings."""
    rng = np.random.default_rng(seed)
    count, posts = (int(rng.integers(1, largest + 1)) for _ in range(2))
    rewards = [[0, 0, 0, -1, 1], [0, 0, -1, -2, -0.3], [0, 0, 0, 0, 1], [0, -3, -2, -1, 0.7, 2],
               [-1, -2, -0.1]][rng.integers(5)]  # fmt: skip
    drawn = rewards if rng.random() < 0.6 else [0]
    widest, outcomes = rng.integers(1, 4), []
    for _ in range(posts):
        targets = rng.integers(count, size=rng.integers(1, widest + 1))
        weights = rng.choice([1, 1, 2, 3], len(targets))
        paid = rng.choice(drawn, len(targets))
        outcomes.append(list(zip(weights / weights.sum(), targets, paid, strict=True)))
    decisions = {
        (state, action): (rng.integers(posts), rng.choice(rewards))
        for state in range(count)
        for action in range(rng.integers(1, 4) if state == 0 or rng.random() < 0.85 else 0)
    }
    return split_model(decisions, outcomes, count, **options)

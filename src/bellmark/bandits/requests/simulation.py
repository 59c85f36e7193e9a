"""One simulated run that makes the same requests as a live bandit."""

import numpy as np

from bellmark.bandits.algorithms.base import BanditAlgorithm
from bellmark.bandits.problem import BanditProblem, pull_once
from bellmark.bandits.requests.checker import RequestChecker
from bellmark.bandits.requests.learner import RequestLearner
from bellmark.bandits.requests.policy import FeaturePolicy
from bellmark.core.seeds import below, new_stream


class RequestSimulation:
    def __init__(self, problem: BanditProblem, algorithm: BanditAlgorithm, seed: int) -> None:
        self.learner = RequestLearner(None, algorithm, new_stream(seed, 0))
        self.rng = new_stream(seed, 1)  # the problem's
        self._problem, self._means = problem, problem.means
        self._catalogue = problem.full_catalogue

    def pull(self, step: int) -> tuple[float, float]:
        """Return the reward and the regret, as means over the arms that are shown."""
        problem, learner, catalogue = self._problem, self.learner, self._catalogue
        row, offered = below(self.rng, len(self._means)), catalogue.offers[catalogue.offer_at(step)]
        request = RequestChecker(learner).request(problem.context(row), problem.offer(offered))
        learner.accept(request)
        if catalogue.shown == 1:
            drawn = [learner.pick(request)]
        else:
            drawn = learner.ranking(request, catalogue.shown).draw(learner.state.rng)
        total, means = 0.0, self._means[row].take(offered)
        for position, chosen in enumerate(drawn):
            reward = pull_once(problem.distributions, row, offered[chosen], self.rng)
            outcome = request.narrowed(problem.arms[offered[chosen]], chosen)
            learner.learn(outcome, reward, position)
            total += reward
        regret = np.sort(means)[-len(drawn) :].sum() - np.sort(means[drawn]).sum()
        return total / len(drawn), float(regret) / len(drawn)

    def policy(self) -> FeaturePolicy:
        features = self._catalogue.features or [{}] * len(self._problem.arms)
        catalogue = dict(zip(self._problem.arms, features, strict=True))
        return FeaturePolicy(self.learner.algorithm, *self.learner.saved(), catalogue)

    def greedy_mean(self) -> float:
        """Return the true mean reward of the greedy policy, over all contexts and offers."""
        problem, policy, catalogue = self._problem, self.policy(), self._catalogue
        total = 0.0
        for row, means in enumerate(self._means):
            estimates = np.array([*policy.q(problem.context(row)).values()])
            for offered in map(np.array, catalogue.offers):
                order = np.argsort(-estimates[offered], kind="stable")
                total += means[offered[order[: catalogue.shown]]].mean()
        return total / (len(self._means) * len(catalogue.offers))

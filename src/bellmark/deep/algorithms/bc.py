"""Behaviour cloning: supervised learning of the logged actions."""

from bellmark.core.errors import BellmarkError
from bellmark.deep.algorithms.base import LearnerState, Settings
from bellmark.deep.algorithms.offline import Offline, OfflineLearner, OfflineNetworks
from bellmark.deep.backend.libraries import jnp
from bellmark.deep.backend.portable import Array
from bellmark.deep.networks.observations import Observation
from bellmark.deep.replay.buffer import Sample
from bellmark.deep.task import DeepTask


class BCLearner(OfflineLearner):
    diagnostics = ("policy_loss",)

    def update(
        self, networks: OfflineNetworks, batch: Sample, context: Array
    ) -> tuple[OfflineNetworks, Array]:
        def loss_fn(weights: Array) -> tuple[Array, ...]:
            outputs = self.actor.bind(jnp, weights).apply(batch.observation)
            loss = self.cloning_losses(outputs, batch).mean()
            return loss, loss, dict(policy_loss=loss)

        actor, loss = self.optimiser.gradient_step(networks.online_actor, loss_fn, context)
        return self.with_actor(networks, actor), loss

    def values(self, state: LearnerState, observation: Observation, action: Array) -> Array:
        raise BellmarkError(
            f"{self.config.name} learns no values. Estimate them with evaluate(dataset, policy), "
            "or learn by iql."
        )


class BC(Offline, name="bc"):
    """Behaviour cloning: imitate the actions in a dataset, whatever their rewards."""

    learner = BCLearner

    def paper_settings(self, task: DeepTask) -> Settings:
        raise BellmarkError("Behaviour cloning has no paper's settings. Leave out the preset.")

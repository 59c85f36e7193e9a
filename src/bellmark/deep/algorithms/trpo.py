"""Trust region policy optimisation (Schulman et al., 2015), with generalised advantages."""

from collections.abc import Callable

from bellmark.core.learning.schedule import Schedule
from bellmark.core.learning.settings import setting
from bellmark.core.simulator import Namespace, Random
from bellmark.deep.algorithms.base import Settings
from bellmark.deep.algorithms.on_policy import Batch, OnPolicy, OnPolicyLearner
from bellmark.deep.backend.libraries import jax, jnp
from bellmark.deep.backend.portable import Array, is_zero
from bellmark.deep.networks.model import TrainableWeights
from bellmark.deep.task import DeepTask

_BACKTRACK_FACTOR = 0.8
_MAX_BACKTRACKS = 10


class TRPOLearner(OnPolicyLearner):
    diagnostics = (*OnPolicyLearner.diagnostics, "kl")

    def optimise(
        self, xp: Namespace, networks: TrainableWeights, batch: Batch, rng: Random, step_size: Array
    ) -> tuple[TrainableWeights, Array]:
        networks, surrogate = self.compiled(xp, type(self)._natural_step, networks, batch)
        networks, loss = super().optimise(xp, networks, batch, rng, step_size)
        return networks, loss - xp.asarray(surrogate)

    def update(
        self, networks: TrainableWeights, batch: Batch, learning_rate: Array
    ) -> tuple[TrainableWeights, Array]:
        """Update the critic. The actor's weights have no gradient here."""

        def loss_fn(weights: Array) -> tuple[Array, Array, dict[str, Array]]:
            loss = self.value_loss(self.actor.bind(jnp, weights), batch)
            return loss, loss, {"value_loss": loss}

        return self.optimiser.gradient_step(networks, loss_fn, learning_rate)

    def _natural_step(
        self, networks: TrainableWeights, batch: Batch
    ) -> tuple[TrainableWeights, Array]:
        config, weights = self.config, networks.weights

        def policy_at(weights: Array) -> Array:
            return self.policy(jnp, self.actor.bind(jnp, weights), batch.observation)

        def surrogate(policy: Array) -> Array:
            ratio = jnp.exp(self.actions.log_prob(jnp, policy, batch.action) - batch.log_prob)
            return jnp.mean(ratio * batch.advantage) + self.entropy_bonus(policy, batch)

        def kl(policy: Array) -> Array:
            return self.actions.kl_divergence(jnp, old, policy).mean()

        # The Fisher matrix is J'HJ, with the network's Jacobian J and the KL's Hessian H.
        old, forward = jax.linearize(policy_at, weights)
        backward = jax.linear_transpose(forward, weights)
        _, hessian_product = jax.linearize(jax.grad(kl), old)

        def fisher(vector: Array) -> Array:
            return backward(hessian_product(forward(vector)))[0] + config.damping * vector

        old_surrogate, surrogate_gradient = jax.value_and_grad(surrogate)(old)
        (gradient,) = backward(surrogate_gradient)
        direction = _conjugate_gradient(fisher, gradient, config.solver_steps)
        full_step = direction * jnp.sqrt(2 * config.divergence / (direction @ gradient + 1e-20))
        full_step = networks.scaled(full_step)

        def line_search_step(search: tuple[Array, ...]) -> tuple[Array, ...]:
            policy = policy_at(weights + _BACKTRACK_FACTOR ** search[0] * full_step)
            in_trust_region = kl(policy) <= config.divergence
            if not (is_zero(config.max_state_kl) or self._is_gaussian):
                # A bound on the mean KL does not limit the change in a rare state.
                state_kl = self.actions.kl_divergence(jnp, old, policy) / self.actions.size
                is_near = (state_kl * batch.weight).max() <= config.max_state_kl
                in_trust_region &= is_near | (config.max_state_kl == 0)
            gain = surrogate(policy)
            return search[0] + 1, in_trust_region & (gain > old_surrogate), kl(policy), gain

        tries, accepted, new_kl, new_surrogate = jax.lax.while_loop(
            lambda search: ~search[1] & (search[0] <= _MAX_BACKTRACKS),
            line_search_step,
            (0.0, False, 0.0, 0.0),
        )
        step = _BACKTRACK_FACTOR ** (tries - 1) * full_step
        networks = self.optimiser.record(
            jnp,
            networks._replace(weights=jnp.where(accepted, weights + step, weights)),
            policy_loss=-jnp.where(accepted, new_surrogate, old_surrogate),
            kl=jnp.where(accepted, new_kl, 0),
            **self.policy_diagnostics(batch, old),
        )
        return networks, old_surrogate


def _conjugate_gradient(multiply: Callable[[Array], Array], target: Array, steps: int) -> Array:
    """Solve `multiply(x) = target` approximately. JAX's solver compiles the product twice."""

    def refine(_: Array, last: tuple[Array, ...]) -> tuple[Array, ...]:
        solution, residual, direction, size = last
        product = multiply(direction)
        length = size / (direction @ product + 1e-30)
        residual = residual - length * product
        new_size = residual @ residual
        new_direction = residual + new_size / (size + 1e-30) * direction
        return solution + length * direction, residual, new_direction, new_size

    start = jnp.zeros_like(target), target, target, target @ target
    return jax.lax.fori_loop(0, steps, refine, start)[0]


class TRPO(OnPolicy, name="trpo"):
    """Trust region policy optimisation: natural gradient steps under a KL constraint."""

    learner = TRPOLearner

    divergence: float | Schedule | None = setting(
        None, "Maximum mean KL divergence of a policy update (SB3: target_kl).", above=0
    )
    max_state_kl: float | Schedule | None = setting(
        None,
        "With discrete actions, the maximum KL divergence in any state. 0 turns it off.",
        at_least=0,
    )
    solver_steps: int | None = setting(
        None, "Conjugate gradient iterations (SB3: cg_max_steps).", at_least=1, at_most=1000
    )
    damping: float | Schedule | None = setting(
        None, "Damping added to the Fisher matrix's diagonal (SB3: cg_damping).", above=0
    )
    epochs: int | None = setting(
        None,
        "The critic's epochs over each rollout (SB3: n_critic_updates).",
        at_least=1,
        at_most=1000,
    )

    def defaults(self, task: DeepTask) -> Settings:
        return super().defaults(task) | dict(
            copies=16,
            round_steps=1024,
            batch_size=128,
            epochs=5,
            step_size=3e-4 if task.encoder.images else Schedule(2e-3, 3e-4, 500_000, "geometric"),
            divergence=0.01,
            max_state_kl=0.1,
            solver_steps=10,
            damping=0.1,
        )

    def paper_settings(self, task: DeepTask) -> Settings:
        screen = task.encoder.has_screen
        return dict(  # Appendix E, single path
            round_steps=100_000 if screen else 50_000,
            hidden=(20,) if screen else (30,),
            trace_decay=1,
            max_state_kl=0,
            initial_deviation=1,
        )

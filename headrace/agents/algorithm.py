"""The base class of every algorithm, built in or a user's. docs/extending.md describes it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from headrace.agents.deferred import Array, jax, jnp, parts
from headrace.config.declaration import AlgorithmOptions
from headrace.core.agent import Reads
from headrace.core.errors import BadInput
from headrace.system.origins import place_of

if TYPE_CHECKING:  # `Settings` is made from the algorithms' modules, so they load before it
    from headrace.config.settings import Settings
    from headrace.policies.policy import Policy

Batch = dict[str, Array]  # the rows' fields and, with prioritised replay, an importance `weight`
Metrics = dict[str, Array]
Acted = tuple[Array, dict[str, Array]]  # actions, and the extra fields of their rows


class Context(NamedTuple):
    """What an algorithm is built from. It is internal."""

    options: Any  # an instance of the algorithm's `Options`
    settings: Settings
    networks: parts.Networks
    teacher: Policy | None  # None too where only the algorithm's shapes are wanted


class Normalised(NamedTuple):
    """A batch as the networks see it."""

    obs: Array  # [B, obs_size]
    next_obs: Array
    reward: Array  # [B]


class Algorithm:
    """A way to learn a policy, as pure JAX functions over one state.

    A subclass sets the class attributes that differ, and defines `init`, `explore` and `update`.
    One that reads trajectories may define `prepare` too.
    """

    Options: ClassVar[type[AlgorithmOptions]] = AlgorithmOptions
    reads: ClassVar[str] = Reads.TRANSITIONS
    takes_discrete_actions: ClassVar[bool] = False  # as well as continuous ones
    outputs_per_action: ClassVar[int] = 1  # of the policy network. The first are the actions' means
    max_gradient_norm: ClassVar[float | None] = None

    # Internal.
    _takes_memory: ClassVar[bool] = False
    _presets: ClassVar[tuple[str, ...]] = ()  # its names in presets.toml

    def __init__(self, context: Context) -> None:
        self.options = context.options
        self.settings = context.settings
        self.obs_size = context.networks.inputs.size
        self.action_size = context.networks.inputs.env_spec.action_size
        self.choices = context.networks.inputs.env_spec.choices
        self._context = context
        self._optimiser = parts.Optimiser(context.settings, self.max_gradient_norm)
        self.setup()

    # What a subclass defines.

    def setup(self) -> None:
        """Makes what holds no arrays, such as flax modules."""

    def init(self, key: Array) -> parts.State:
        """The initial state, from `new_state`."""
        raise NotImplementedError

    def explore(self, policy: Any, outputs: Array, noise: Array, ranks: Array) -> Acted:
        """The actions that actors take, from the policy network's outputs, and fields for the rows.

        `policy` is the network's weights. `noise` is standard normal, or Gumbel for each choice.
        `ranks` is [B, 1], and spreads an actor's envs evenly between 0 and 1.
        """
        raise NotImplementedError

    def prepare(self, state: parts.State, trajectories: Batch) -> tuple[parts.State, Batch]:
        """Turns a rollout's [T, N] fields into the [T x N] columns that batches are taken from."""
        return state, {name: jax.lax.collapse(x, 0, 2) for name, x in trajectories.items()}

    def update(
        self, state: parts.State, batch: Batch, key: Array, progress: Array
    ) -> tuple[parts.State, Array | None, Metrics]:
        """Takes one gradient step. Returns the new state, each row's priority, and metrics."""
        raise NotImplementedError

    # What a subclass calls.

    def new_policy(self, key: Array) -> Any:
        """The initial weights of the policy network."""
        return self._context.networks.policy.init(key)

    def policy_outputs(self, policy: Any, obs: Array) -> Array:
        """Runs the policy network, with the weights `policy`, on its part of normalised `obs`."""
        network = self._context.networks.policy
        if network.memory:
            raise BadInput(
                f"algo: {place_of(type(self))} calls policy_outputs, which cannot serve a policy "
                "with memory. Use self.distribution(policy, batch)."
            )
        outputs, _ = network.step(policy, obs, jnp.zeros((len(obs), 0)))
        return outputs

    def critic_network(self, outputs: int = 1, takes_action: bool = True) -> parts.Network:
        """The run's critic network, over normalised observations and then perhaps an action."""
        return self._context.networks.critic(outputs, takes_action)

    def new_state(
        self, learned: parts.NamedWeights, targets: tuple[str, ...] = (), extra: Any = None
    ) -> parts.State:
        """The initial state for these weights, with a target network for each name in `targets`."""
        return parts.State(
            learned=learned,
            targets={name: learned[name] for name in targets},
            obs_moments=parts.Moments.empty(self.obs_size),
            reward_moments=parts.Moments.empty(),
            optimiser=self._optimiser.init(learned),
            extra=extra,
        )

    def apply_gradients(
        self, state: parts.State, grads: parts.NamedWeights, progress: Array
    ) -> parts.State:
        """Takes an Adam step in the entries of `state.learned` that `grads` has."""
        return self._optimiser.step(state, grads, progress)

    def update_moments(self, state: parts.State, batch: Batch) -> parts.State:
        """Adds a batch to the normalisers' statistics, but for rows that are not `valid`."""
        networks = self._context.networks
        mask = batch.get("valid")
        obs_moments = state.obs_moments.add(networks.inputs.flatten(parts.observation(batch)), mask)
        if networks.reflections:
            obs_moments = obs_moments.with_reflection(networks.reflections.obs)
        reward_moments = state.reward_moments.add(abs(batch["reward"]), mask)
        return state._replace(obs_moments=obs_moments, reward_moments=reward_moments)

    def normalise(self, state: parts.State, batch: Batch) -> Normalised:
        """Normalises a batch's observations, and scales its rewards."""

        def normalise_obs(prefix: str) -> Array:
            flat = self._context.networks.inputs.flatten(parts.observation(batch, prefix))
            return state.obs_moments.normalise(flat)

        return Normalised(
            obs=normalise_obs("obs"),
            next_obs=normalise_obs("next_obs"),
            reward=batch["reward"] / parts.reward_scale(state.reward_moments),
        )

"""The action that a policy selects in each state."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from fastcart.learners.agent import Agent
from fastcart.learners.evaluation import Policy, make_agent
from fastcart.plots.canvas import add_legend, resolve_axes
from fastcart.stats.moments import Floats
from fastcart.training.run import Run
from fastcart.utils import validation

COLORS = frozendict({"push left": "#4c8fc4", "equal values, so left": "#c9dcec", "push right": "#f0a04b"})
TIE = 1  # the index in `COLORS`
RESOLUTION = 240  # cells along each axis, for a policy that is not a table
MAX_ANGULAR_VELOCITY = 2.0  # rad/s, unless a table's bins determine the range
MAX_OUTLINED_CELLS = 50  # along each axis


def policy(agent: Policy | Run, ax: Axes | None = None, *, position: float = 0.0, velocity: float = 0.0) -> Axes:
    """Plot the greedy action over the pole's angle and angular velocity, for one state of the cart.

    Args:
        agent: An `Agent`, a `Run`, a `(q, edges)` pair, or a function from a batch of observations to actions.
        ax: The axes to draw on. The default is a new figure.
        position: The cart's position in m.
        velocity: The cart's velocity in m/s.

    Returns:
        The axes.

    Raises:
        ValueError: If an argument is invalid, or the agent diverged.
    """
    agent = make_agent(agent.agent if isinstance(agent, Run) else agent)
    position = validation.validate_float("position", position, -1e30, 1e30)
    velocity = validation.validate_float("velocity", velocity, -1e30, 1e30)
    max_angle = agent.world["theta_threshold_radians"]
    mesh = _make_mesh(agent, max_angle)
    angles, angular_velocities = np.meshgrid(*((edges[:-1] + edges[1:]) / 2 for edges in mesh))
    observations = np.stack(np.broadcast_arrays(position, velocity, angles, angular_velocities), axis=-1)
    actions, values = agent.act(observations), agent.compute_action_values(observations)
    categories = np.where(values[..., 0] == values[..., 1], TIE, 2 * actions)

    ax = resolve_axes(ax)
    cells = ax.pcolormesh(*mesh, categories, cmap=ListedColormap(list(COLORS.values())), vmin=0, vmax=2)
    if max(categories.shape) <= MAX_OUTLINED_CELLS:
        cells.set(edgecolor="white", linewidth=0.4)
    else:
        cells.set_rasterized(True)
    ax.set(xlabel="pole angle (rad)", ylabel="angular velocity (rad/s)", xlim=(-max_angle, max_angle))
    ax.set_title(f"cart at {position:g} m, moving at {velocity:g} m/s", fontsize="medium")
    keys = {text: Patch(color=color) for index, (text, color) in enumerate(COLORS.items()) if index in categories}
    add_legend(ax, [], [], keys)
    return ax


def _make_mesh(agent: Agent, max_angle: float) -> tuple[Floats, Floats]:
    """Return the cell edges along both axes: the bins of a table, or else a regular grid."""
    if agent.family != "tabular":
        unit_edges = np.linspace(-1, 1, RESOLUTION + 1)
        return max_angle * unit_edges, MAX_ANGULAR_VELOCITY * unit_edges
    angles, velocities = agent.edges[2:]  # type: ignore[attr-defined]
    # The outer bins are unbounded, so they extend a little beyond the last edges.
    width = max(max_angle, 1.01 * np.abs(angles).max(initial=0))
    height = 1.5 * np.abs(velocities).max(initial=0) or MAX_ANGULAR_VELOCITY
    return np.r_[-width, angles, width], np.r_[-height, velocities, height]

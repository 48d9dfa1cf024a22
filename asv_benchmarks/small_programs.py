"""Whole programs on tiny arrays, as people write NumPy, for any namespace `xp`.

Each builds its own inputs and returns an array. They are untuned on purpose. `small=True` is for tests.
"""

from typing import Any

from .inputs import scatter


def kalman_track(xp: Any, small: bool = False) -> Any:
    """A filter on 4x4 matrices: every array is tiny."""
    steps = 5 if small else 3000
    move, see = xp.eye(4), xp.eye(4)[:2]
    move[0, 2] = move[1, 3] = 0.1
    seen = xp.stack([scatter(xp, steps, 0), scatter(xp, steps, 1)], axis=1).cumsum(axis=0)
    state, spread, track = xp.zeros(4), xp.eye(4), xp.zeros((steps, 4))
    for t in range(steps):
        state, spread = move @ state, move @ spread @ move.T + 0.01 * xp.eye(4)
        gain = spread @ see.T @ xp.linalg.inv(see @ spread @ see.T + xp.eye(2))
        state, spread = state + gain @ (seen[t] - see @ state), spread - gain @ see @ spread
        track[t] = state
    return track


def metropolis(xp: Any, small: bool = False) -> Any:
    """One chain: scalar draws, NumPy's functions on Python's numbers, and a branch at every step."""
    steps = 10 if small else 10000
    xp.random.seed(1)
    data, chain = 3 + scatter(xp, 200, 0), xp.zeros(steps)
    here, level = 0.0, -xp.inf
    for t in range(steps):
        there = here + 0.1 * xp.random.normal()
        offer = -0.5 * xp.sum((data - there) ** 2)
        if xp.log(xp.random.rand()) < offer - level:
            here, level = there, offer
        chain[t] = here
    return chain


def dynamic_time_warping(xp: Any, small: bool = False) -> Any:
    """A table filled one element at a time."""
    n = 5 if small else 150
    a, b = scatter(xp, n, 0), scatter(xp, n, 1)
    cost = xp.full((n + 1, n + 1), xp.inf)
    cost[0, 0] = 0
    for i in range(n):
        for j in range(n):
            cost[i + 1, j + 1] = abs(a[i] - b[j]) + min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
    return cost[1:, 1:]


def lorenz(xp: Any, small: bool = False, start: Any = None) -> Any:
    """Runge-Kutta steps of three numbers, unpacked and packed again."""
    steps, dt = (5 if small else 2000), 0.002

    def rate(s: Any) -> Any:
        x, y, z = s
        return xp.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    path = [xp.ones(3) if start is None else start]
    for _ in range(steps):
        s = path[-1]
        k1 = rate(s)
        k2 = rate(s + dt / 2 * k1)
        k3 = rate(s + dt / 2 * k2)
        path.append(s + dt / 6 * (k1 + 2 * k2 + 2 * k3 + rate(s + dt * k3)))
    return xp.array(path)


def small_plate(xp: Any, small: bool = False) -> Any:
    """A textbook's 41x41 relaxation, with a test of convergence at every sweep."""
    n, sweeps = (6, 3) if small else (41, 3000)
    heat = xp.zeros((n, n))
    heat[0] = 1
    for _ in range(sweeps):
        last = heat.copy()
        heat[1:-1, 1:-1] = 0.25 * (last[2:, 1:-1] + last[:-2, 1:-1] + last[1:-1, 2:] + last[1:-1, :-2])
        heat[:, -1] = heat[:, -2]
        if xp.abs(heat - last).max() < 1e-12:
            break
    return heat


SMALL = [kalman_track, metropolis, dynamic_time_warping, lorenz, small_plate]

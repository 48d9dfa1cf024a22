"""Whole programs on large arrays, as people write NumPy, for any namespace `xp`.

They are untuned on purpose: float64, rolls, slice updates, masks, and Python's loops and branches.
"""

import math
from typing import Any

from .inputs import scatter
from .sizing import sized


@sized(full=(1024,), reduced=(896,), small=(6,))
def householder(xp: Any, n: int) -> Any:
    """Triangularising a matrix: large slices whose shape is new at every step."""
    a = scatter(xp, 2 * n * n, 0).reshape(2 * n, n)
    for k in range(n):
        v = a[k:, k].copy()
        v[0] += xp.copysign(xp.linalg.norm(v), v[0])
        v /= xp.linalg.norm(v)
        a[k:, k:] -= 2 * xp.outer(v, v @ a[k:, k:])
    return xp.diagonal(a)


@sized(full=(2**20, 1500), reduced=(2**20, 1500), small=(40, 4))
def variogram(xp: Any, n: int, lags: int) -> Any:
    """A statistic for each lag: a long reduction whose length is new at every step."""
    x, out = scatter(xp, n, 0).cumsum(), xp.zeros(lags)
    for lag in range(1, lags):
        out[lag] = xp.mean((x[lag:] - x[:-lag]) ** 2)
    return out


@sized(full=(64, 72, 9), reduced=(1024, 72, 9), small=(2, 6, 3))
def template_match(xp: Any, frames: int, n: int, k: int) -> Any:
    """A double loop over windows: the same small ops at thousands of independent offsets."""
    video, patch = scatter(xp, frames * n * n, 0).reshape(frames, n, n), scatter(xp, k * k, 1).reshape(k, k)
    score = xp.empty((frames, n - k + 1, n - k + 1))
    for i in range(n - k + 1):
        for j in range(n - k + 1):
            score[:, i, j] = xp.abs(video[:, i : i + k, j : j + k] - patch).sum(axis=(1, 2))
    return score


@sized(full=(1024, 400), reduced=(1024, 160), small=(6, 3))
def conjugate_gradients(xp: Any, n: int, steps: int) -> Any:
    """A matrix-free solve whose residual Python looks at in every step."""
    rest = scatter(xp, n * n, 0).reshape(n, n)
    x, way, size = xp.zeros_like(rest), rest.copy(), xp.vdot(rest, rest)
    for _ in range(steps):
        wide = xp.pad(way, 1)
        image = 4 * way - wide[2:, 1:-1] - wide[:-2, 1:-1] - wide[1:-1, 2:] - wide[1:-1, :-2]
        stride = size / xp.vdot(way, image)
        x += stride * way
        rest -= stride * image
        size, before = xp.vdot(rest, rest), size
        if xp.sqrt(size) < 1e-10:
            break
        way = rest + size / before * way
    return x


@sized(full=(6, 768, 12, 96), reduced=(6, 768, 12, 48), small=(1, 8, 2, 3))
def decoder(xp: Any, layers: int, width: int, heads: int, tokens: int) -> Any:
    """A transformer that emits one token at a time: matrix-vector products, and caches that grow."""
    shapes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]

    def weights(rows: int, columns: int, k: int) -> Any:
        return (
            ((scatter(xp, rows * columns, k) - 0.5) / math.sqrt(rows))
            .reshape(rows, columns)
            .astype(xp.float32)
        )

    def normal(h: Any) -> Any:
        return (h - h.mean()) / xp.sqrt(h.var() + 1e-5)

    table, blocks = (
        weights(8 * width, width, 0),
        [[weights(*s, 1 + i) for s in shapes] for i in range(layers)],
    )
    keys, values = ([xp.zeros((0, heads, width // heads), xp.float32)] * layers for _ in range(2))
    text = [0]
    for _ in range(tokens):
        h = table[text[-1]]
        for i, (mix, out, up, down) in enumerate(blocks):
            q, k, v = (normal(h) @ mix).reshape(3, 1, heads, -1)
            keys[i], values[i] = xp.concatenate([keys[i], k]), xp.concatenate([values[i], v])
            score = (keys[i] * q).sum(axis=-1) / math.sqrt(width // heads)
            share = xp.exp(score - score.max(axis=0))
            h = h + ((share / share.sum(axis=0))[:, :, None] * values[i]).sum(axis=0).ravel() @ out
            h = h + xp.maximum(normal(h) @ up, 0) @ down
        text.append(int(xp.argmax(table @ normal(h))))
    return xp.array(text)


@sized(full=(1024, 2048, 30), reduced=(256, 512, 45), small=(8, 12, 2))
def lattice_boltzmann(xp: Any, ny: int, nx: int, steps: int) -> Any:
    """D2Q9 flow past a disc: directions on the last axis, rolls written into slices, a boolean mask."""
    moves = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
    share = [4 / 9] + [1 / 9] * 4 + [1 / 36] * 4
    back = xp.asarray([moves.index((-a, -b)) for a, b in moves])
    ex, ey = xp.asarray([m[0] for m in moves]), xp.asarray([m[1] for m in moves])
    row, col = xp.meshgrid(xp.arange(ny), xp.arange(nx), indexing="ij")
    solid = (col - nx / 4) ** 2 + (row - ny / 2) ** 2 < (ny / 5) ** 2
    f = xp.asarray(share) * (1 + 0.15 * ex) * (1 + 0.01 * scatter(xp, ny * nx, 0).reshape(ny, nx, 1))
    for _ in range(steps):
        for q, (a, b) in enumerate(moves):
            f[:, :, q] = xp.roll(f[:, :, q], (b, a), axis=(0, 1))
        bounced = f[solid][:, back]
        density = f.sum(axis=2)
        u, v = (f * ex).sum(axis=2) / density, (f * ey).sum(axis=2) / density
        target = xp.empty_like(f)
        for q, (a, b) in enumerate(moves):
            along = a * u + b * v
            target[:, :, q] = share[q] * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * (u**2 + v**2))
        f += (target - f) / 0.7
        f[solid] = bounced
    return f.sum(axis=2)


@sized(full=(2048, 30), reduced=(512, 28), small=(8, 2))
def euler_finite_volume(xp: Any, n: int, steps: int) -> Any:
    """A shear layer in a gas: limited slopes, Rusanov fluxes, and a CFL time step that Python branches on."""
    gamma, h = 1.4, 1.0 / n
    c = (xp.arange(n) + 0.5) * h
    x, y = xp.meshgrid(c, c, indexing="ij")
    band = xp.abs(y - 0.5) < 0.25
    rho, u, v = xp.where(band, 2.0, 1.0), xp.where(band, 0.5, -0.5), 0.05 * xp.sin(4 * math.pi * x)
    state = [rho, rho * u, rho * v, 2.5 / (gamma - 1) + 0.5 * rho * (u**2 + v**2)]

    def faces(w: Any, axis: int) -> tuple[Any, Any]:
        ahead, behind = xp.roll(w, -1, axis) - w, w - xp.roll(w, 1, axis)
        slope = xp.where(ahead * behind > 0, xp.sign(ahead) * xp.minimum(xp.abs(ahead), xp.abs(behind)), 0.0)
        return w + slope / 2, xp.roll(w - slope / 2, -1, axis)

    def side(r: Any, a: Any, b: Any, p: Any, axis: int) -> tuple[list[Any], list[Any], Any]:
        normal = (a, b)[axis]
        held = [r, r * a, r * b, p / (gamma - 1) + 0.5 * r * (a**2 + b**2)]
        flux = [q * normal for q in held]
        flux[1 + axis] += p
        flux[3] += p * normal
        return held, flux, xp.abs(normal) + xp.sqrt(gamma * p / r)

    t, end = 0.0, 10.0
    for _ in range(steps):
        rho = state[0]
        u, v = state[1] / rho, state[2] / rho
        p = (gamma - 1) * (state[3] - 0.5 * rho * (u**2 + v**2))
        dt = 0.3 * h / xp.max(xp.sqrt(gamma * p / rho) + xp.hypot(u, v))
        if t + dt > end:
            dt = end - t
        for axis in (0, 1):
            left, right = zip(*(faces(w, axis) for w in (rho, u, v, p)))
            (ql, fl, sl), (qr, fr, sr) = side(*left, axis), side(*right, axis)
            speed = xp.maximum(sl, sr)
            for k in range(4):
                flux = 0.5 * (fl[k] + fr[k] - speed * (qr[k] - ql[k]))
                state[k] = state[k] - dt / h * (flux - xp.roll(flux, 1, axis))
        t += dt
    return state[0]


@sized(full=(2048, 10, 30), reduced=(1024, 7, 30), small=(8, 2, 2))
def cavity_flow(xp: Any, n: int, steps: int, sweeps: int) -> Any:
    """A lid-driven cavity: slice stencils, Jacobi sweeps on a copy, four edge writes for each sweep."""
    h, nu = 1.0 / (n - 1), 0.01
    dt = min(0.2 * h * h / nu, 0.2 * h)
    u, v, p = xp.zeros((n, n)), xp.zeros((n, n)), xp.zeros((n, n))
    u[-1, :] = 1.0

    def ddx(a: Any) -> Any:
        return (a[1:-1, 2:] - a[1:-1, :-2]) / (2 * h)

    def ddy(a: Any) -> Any:
        return (a[2:, 1:-1] - a[:-2, 1:-1]) / (2 * h)

    def around(a: Any) -> Any:
        return a[1:-1, 2:] + a[1:-1, :-2] + a[2:, 1:-1] + a[:-2, 1:-1]

    for _ in range(steps):
        u0, v0 = u.copy(), v.copy()
        for new, old in ((u, u0), (v, v0)):
            carried = u0[1:-1, 1:-1] * ddx(old) + v0[1:-1, 1:-1] * ddy(old)
            new[1:-1, 1:-1] += dt * (nu * (around(old) - 4 * old[1:-1, 1:-1]) / h**2 - carried)
        source = (ddx(u) + ddy(v)) / dt
        for _ in range(sweeps):
            last = p.copy()
            p[1:-1, 1:-1] = (around(last) - h * h * source) / 4
            p[:, 0] = p[:, 1]
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
            p[-1, :] = 0
        u[1:-1, 1:-1] -= dt * ddx(p)
        v[1:-1, 1:-1] -= dt * ddy(p)
    return u


@sized(full=(2048, 20), reduced=(1024, 14), small=(8, 2))
def spectral_vorticity(xp: Any, n: int, steps: int) -> Any:
    """Periodic 2-D turbulence: real FFTs, complex arithmetic, dealiasing, a midpoint step."""
    dt, nu = 0.5 / n, 1e-4
    kx, ky = (xp.fft.fftfreq(n) * n)[:, None], (xp.fft.rfftfreq(n) * n)[None, :]
    k2 = kx**2 + ky**2
    inverse = 1 / xp.where(k2 == 0, 1.0, k2)
    keep = (xp.abs(kx) < n / 3) & (xp.abs(ky) < n / 3)
    s = xp.arange(n) * (2 * math.pi / n)
    x, y = s[:, None], s[None, :]
    w = xp.fft.rfft2(xp.sin(x) * xp.cos(2 * y) + 0.5 * xp.cos(2 * x + y) + 0.3 * xp.sin(y))

    def rate(w: Any) -> Any:
        psi = w * inverse
        u, v, wx, wy = (xp.fft.irfft2(1j * a, s=(n, n)) for a in (ky * psi, -kx * psi, kx * w, ky * w))
        return -xp.fft.rfft2(u * wx + v * wy) * keep

    for _ in range(steps):
        w = (w + dt * rate(w + 0.5 * dt * rate(w))) / (1 + dt * nu * k2)
    return xp.fft.irfft2(w, s=(n, n))


@sized(full=(8192, 20), reduced=(2048, 13), small=(12, 2))
def sph_star(xp: Any, n: int, steps: int) -> Any:
    """Smoothed particles in a well: all pairs, for the density and then the force."""
    width, dt, mass = 0.2, 0.01, 2.0 / n
    pos = xp.stack([2 * scatter(xp, n, k) - 1 for k in range(3)], axis=1)
    vel = xp.zeros_like(pos)
    for _ in range(steps):
        gaps = [pos[:, k : k + 1] - pos[:, k : k + 1].T for k in range(3)]
        weight = (
            xp.exp(-(gaps[0] ** 2 + gaps[1] ** 2 + gaps[2] ** 2) / width**2)
            / (width * math.sqrt(math.pi)) ** 3
        )
        density = mass * weight.sum(axis=1, keepdims=True)
        push = 0.1 * density ** (5 / 3) / density**2
        pair = 2 * mass / width**2 * (push + push.T) * weight
        force = xp.hstack([(pair * g).sum(axis=1, keepdims=True) for g in gaps])
        vel += dt * (force - 2 * pos - vel)
        pos += dt * vel
    return pos


@sized(full=(2**24, 4096, 30), reduced=(2**20, 4096, 40), small=(64, 8, 2))
def particle_in_cell(xp: Any, n: int, cells: int, steps: int) -> Any:
    """Two plasma beams: a weighted bincount of many particles to a cell, FFTs, a gather and a push."""
    length, dt = 50.0, 0.1
    h = length / cells
    x = length * scatter(xp, n, 0)
    v = 2.5 + scatter(xp, n, 1)
    v[n // 2 :] *= -1
    v *= 1 + 0.1 * xp.sin(2 * math.pi * x / length)
    k = 2 * math.pi * xp.fft.rfftfreq(cells, h)
    k[0] = 1.0
    for _ in range(steps):
        below = xp.floor(x / h).astype(xp.int64)
        part = x / h - below
        below, above = below % cells, (below + 1) % cells
        charge = xp.bincount(below, weights=1 - part, minlength=cells)
        charge += xp.bincount(above, weights=part, minlength=cells)
        field = xp.fft.irfft(1j * xp.fft.rfft(charge * (cells / n) - 1) / k, cells)
        v -= dt * ((1 - part) * field[below] + part * field[above])
        x = xp.mod(x + dt * v, length)
    return v


@sized(full=(224, 30), reduced=(96, 26), small=(6, 2))
def fdtd_maxwell(xp: Any, n: int, steps: int) -> Any:
    """Yee's scheme: components on the last axis, a curl added slice by slice, a point source, a probe."""
    e, b = xp.zeros((n, n, n, 3)), xp.zeros((n, n, n, 3))
    softness = xp.ones((n, n, n, 1))
    softness[n // 2 :, n // 4 : -n // 4] = 0.4
    probe = xp.zeros(steps)

    def curl(a: Any, forward: bool) -> Any:
        out = xp.zeros_like(a)
        for i in range(3):
            for axis, part, sign in (((i + 1) % 3, (i + 2) % 3, 1), ((i + 2) % 3, (i + 1) % 3, -1)):
                low, high = [slice(None)] * 3, [slice(None)] * 3
                low[axis], high[axis] = slice(None, -1), slice(1, None)
                out[(*(low if forward else high), i)] += sign * (a[(*high, part)] - a[(*low, part)])
        return out

    for t in range(steps):
        e += 0.5 * softness * curl(b, False)
        e[n // 2, n // 2, n // 2, 2] += math.sin(0.4 * (t + 1))
        b -= 0.5 * curl(e, True)
        probe[t] = e[n // 2 + 1, n // 2, n // 2, 2]
    return xp.concatenate([e[:, :, n // 2, 2].ravel(), probe])


@sized(full=(512, 48, 10), reduced=(160, 48, 16), small=(4, 4, 2))
def ocean_columns(xp: Any, n: int, levels: int, steps: int) -> Any:
    """Vertical mixing: an equation of state, then a tridiagonal sweep in Python over the last axis."""
    depth = xp.linspace(0, 1, levels)
    heat = 20 * xp.exp(-3 * depth) + scatter(xp, n * n * levels, 0).reshape(n, n, levels)
    salt = 35 + 0.2 * scatter(xp, n * n * levels, 1).reshape(n, n, levels)
    for _ in range(steps):
        density = (
            0.8 * salt - heat * (0.06 + heat * (0.007 - 4e-5 * heat)) - 0.003 * salt * heat + 2e-4 * salt**1.5
        )
        mix = xp.zeros((n, n, levels + 1))
        mix[..., 1:-1] = 0.01 + 0.5 * (1 - xp.tanh(5 * xp.diff(density, axis=-1)))
        lower, upper = -mix[..., :-1], -mix[..., 1:]
        middle = 1 - lower - upper
        heat[..., 0] -= 0.1
        for z in range(1, levels):
            ratio = lower[..., z] / middle[..., z - 1]
            middle[..., z] -= ratio * upper[..., z - 1]
            heat[..., z] -= ratio * heat[..., z - 1]
        heat[..., -1] /= middle[..., -1]
        for z in range(levels - 2, -1, -1):
            heat[..., z] = (heat[..., z] - upper[..., z] * heat[..., z + 1]) / middle[..., z]
    return heat


@sized(full=(2**22, 150), small=(50, 3))
def absorbed_walkers(xp: Any, n: int, steps: int) -> Any:
    """Random walks that a wall removes: the arrays shrink, by the data, at every step."""
    rng, x, left = xp.random.default_rng(2), xp.full(n, 0.5), []
    for _ in range(steps):
        x = x + 0.2 * (rng.random(len(x)) - 0.5)
        x = x[(x > 0) & (x < 1)]
        left.append(len(x))
    return xp.array(left)


@sized(full=(2**22, 32), small=(20, 3))
def asian_option(xp: Any, n: int, steps: int) -> Any:
    """Monte Carlo paths: drawing the normals is most of the work."""
    rng, price, total = xp.random.default_rng(3), xp.full(n, 100.0), xp.zeros(n)
    for _ in range(steps):
        price *= xp.exp(0.03 / steps + 0.2 * math.sqrt(1 / steps) * rng.standard_normal(n))
        total += price
    return xp.maximum(total / steps - 100, 0).mean()


RANDOM = [absorbed_walkers, asian_option]  # CuPy draws other numbers for these
LOOPS = [householder, variogram, template_match, conjugate_gradients, decoder]
LARGE = [
    lattice_boltzmann, euler_finite_volume, cavity_flow, spectral_vorticity, sph_star, particle_in_cell,
    fdtd_maxwell, ocean_columns,
]  # fmt: skip

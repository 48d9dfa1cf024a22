"""Ten more whole programs on large arrays, of other kinds than those in `scripts.py`, and as untuned."""

import math
from typing import Any

from .inputs import scatter
from .sizing import sized


@sized(full=(2**15, 640), small=(12, 4))
def gram_schmidt(xp: Any, m: int, n: int) -> Any:
    """QR by columns, each projected twice on a basis that grows."""
    a = scatter(xp, m * n, 0).reshape(m, n) - 0.5
    q, r = xp.zeros((m, n)), xp.zeros((n, n))
    for j in range(n):
        v = a[:, j].copy()
        for _ in range(2):
            overlap = q[:, :j].T @ v
            v -= q[:, :j] @ overlap
            r[:j, j] += overlap
        r[j, j] = xp.linalg.norm(v)
        q[:, j] = v / r[j, j]
    return r


@sized(full=(256, 48, 16, 32), small=(2, 4, 2, 3))
def window_convolution(xp: Any, batch: int, n: int, channels: int, filters: int) -> Any:
    """A float32 convolution layer and its pooling, each by a double loop over windows."""
    images = scatter(xp, batch * n * n * channels, 0).reshape(batch, n, n, channels).astype(xp.float32)
    w = (scatter(xp, 9 * channels * filters, 1) - 0.5).reshape(3, 3, channels, filters).astype(xp.float32)
    bias = xp.linspace(-0.1, 0.1, filters, dtype=xp.float32)
    padded = xp.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)))
    out = xp.zeros((batch, n, n, filters), dtype=xp.float32)
    for i in range(n):
        for j in range(n):
            window = padded[:, i : i + 3, j : j + 3, :, None]
            out[:, i, j, :] = xp.sum(window * w, axis=(1, 2, 3)) + bias
    out[out < 0] = 0
    pooled = xp.zeros((batch, n // 2, n // 2, filters), dtype=xp.float32)
    for i in range(n // 2):
        for j in range(n // 2):
            pooled[:, i, j, :] = xp.max(out[:, 2 * i : 2 * i + 2, 2 * j : 2 * j + 2, :], axis=(1, 2))
    return pooled.mean(axis=0)


@sized(full=(2160, 3840), small=(4, 5))
def row_filter(xp: Any, height: int, width: int) -> Any:
    """Recursive smoothing that keeps edges: down the rows and up again, then the same on the transpose."""
    y, x = xp.arange(height)[:, None], xp.arange(width)[None, :]
    tiles = ((8 * y // height + 8 * x // width) % 2)[:, :, None] * xp.asarray([0.8, 0.5, 0.3])
    image = tiles + 0.1 * scatter(xp, height * width * 3, 0).reshape(height, width, 3)
    decay = math.exp(-math.sqrt(2) / 20)
    for _ in range(2):
        weight = decay ** (1 + 20 * xp.abs(xp.diff(image, axis=0)).sum(axis=2, keepdims=True))
        for i in range(1, len(image)):
            image[i] += weight[i - 1] * (image[i - 1] - image[i])
        for i in range(len(image) - 2, -1, -1):
            image[i] += weight[i] * (image[i + 1] - image[i])
        image = image.transpose(1, 0, 2)
    return image[::2, ::2].mean(axis=2)


@sized(full=(4096, 100), small=(6, 6))
def escape_time(xp: Any, n: int, steps: int) -> Any:
    """Mandelbrot's set with smooth shading: complex points are dropped as they escape."""
    x, y = xp.meshgrid(xp.linspace(-2.1, 0.7, n), xp.linspace(-1.3, 1.3, n))
    c = (x + 1j * y).ravel()
    z, places, shade = xp.zeros_like(c), xp.arange(n * n), xp.zeros(n * n)
    for step in range(steps):
        z = z * z + c
        gone = xp.abs(z) > 4
        shade[places[gone]] = step + 2 - xp.log2(xp.log(xp.abs(z[gone])))
        z, c, places = z[~gone], c[~gone], places[~gone]
        if len(z) == 0:
            break
    return shade.reshape(n // 2, 2, n // 2, 2).mean(axis=(1, 3)).astype(xp.float32)


@sized(full=(4096, 30), small=(8, 2))
def n_body(xp: Any, n: int, steps: int) -> Any:
    """Leapfrog with softened gravity, and a log of the energy and the fastest speed at every step."""
    dt, softening = 0.01, 0.1
    mass = (0.5 + scatter(xp, n, 0)) / n
    pos = 2 * scatter(xp, 3 * n, 1).reshape(n, 3) - 1
    vel = 0.4 * xp.cross(xp.asarray([0.0, 0.0, 1.0]), pos)
    vel -= (mass[:, None] * vel).sum(axis=0) / mass.sum()

    def acceleration() -> Any:
        gap = pos[None, :, :] - pos[:, None, :]
        cubed = (xp.sum(gap**2, axis=-1) + softening**2) ** -1.5
        return xp.sum(gap * (mass * cubed)[:, :, None], axis=1)

    def energy() -> float:
        distance = xp.sqrt(xp.sum((pos[None, :, :] - pos[:, None, :]) ** 2, axis=-1) + softening**2)
        potential = -xp.sum(xp.triu(xp.outer(mass, mass) / distance, 1))
        return float(0.5 * xp.sum(mass * xp.sum(vel**2, axis=1)) + potential)

    acc, log = acceleration(), []
    for _ in range(steps):
        vel += 0.5 * dt * acc
        pos += dt * vel
        acc = acceleration()
        vel += 0.5 * dt * acc
        log.append([energy(), float(xp.linalg.norm(vel, axis=1).max())])
    return xp.concatenate([pos.ravel(), xp.asarray(log).ravel()])


@sized(full=(2**19, 8, 24, 20), small=(30, 2, 3, 2))
def k_means(xp: Any, n: int, features: int, k: int, steps: int) -> Any:
    """Lloyd's iteration: distances by broadcasting, then a masked mean for each cluster."""
    blobs = scatter(xp, k * features, 0).reshape(k, features)
    points = blobs[xp.arange(n) % k] + scatter(xp, n * features, 1).reshape(n, features)
    points = (points - points.mean(axis=0)) / points.std(axis=0)
    centres = points[:k].copy()
    for _ in range(steps):
        labels = xp.argmin(xp.linalg.norm(points[:, None, :] - centres[None, :, :], axis=2), axis=1)
        before = centres.copy()
        for j in range(k):
            members = points[labels == j]
            if len(members) > 0:
                centres[j] = members.mean(axis=0)
        if xp.allclose(centres, before):
            break
    return centres


@sized(full=(2500,), small=(6,))
def floyd_warshall(xp: Any, n: int) -> Any:
    """All shortest paths: a column and a row of the matrix update the whole of it. Then closeness."""
    linked = scatter(xp, n * n, 0).reshape(n, n) < 1.5 / math.sqrt(n)
    distance = xp.where(linked, 1 + 9 * scatter(xp, n * n, 1).reshape(n, n), xp.inf)
    xp.fill_diagonal(distance, 0)
    for k in range(n):
        distance = xp.minimum(distance, distance[:, k, None] + distance[None, k, :])
    reached = xp.isfinite(distance)
    return reached.sum(axis=1) / (1 + xp.where(reached, distance, 0).sum(axis=1))


@sized(full=(2**21, 2**25, 80), small=(12, 30, 3))
def page_rank(xp: Any, n: int, edges: int, steps: int) -> Any:
    """Power iteration on a list of edges, some of whose ends are far more popular than others."""
    source = (n * scatter(xp, edges, 0)).astype(xp.int64)
    target = (n * scatter(xp, edges, 1) * scatter(xp, edges, 2)).astype(xp.int64)
    degree = xp.bincount(source, minlength=n)
    dangling = degree == 0
    rank = xp.full(n, 1 / n)
    for _ in range(steps):
        share = rank / xp.maximum(degree, 1)
        arriving = xp.zeros(n)
        xp.add.at(arriving, target, share[source])
        rank = 0.15 / n + 0.85 * (arriving + rank[dangling].sum() / n)
    return xp.sort(rank)[::-1][:1000]


@sized(full=(4096, 8), small=(8, 1))
def multigrid(xp: Any, cells: int, cycles: int) -> Any:
    """V-cycles for Poisson's equation: recursion through a dozen sizes, red-black sweeps by strides."""

    def smooth(u: Any, f: Any, h: float) -> None:
        for _ in range(2):
            for i, j in ((1, 1), (2, 2), (1, 2), (2, 1)):
                rows = u[i - 1 : -2 : 2, j:-1:2] + u[i + 1 :: 2, j:-1:2]
                columns = u[i:-1:2, j - 1 : -2 : 2] + u[i:-1:2, j + 1 :: 2]
                u[i:-1:2, j:-1:2] = 0.25 * (rows + columns + h * h * f[i:-1:2, j:-1:2])

    def cycle(u: Any, f: Any, h: float) -> Any:
        smooth(u, f, h)
        if len(u) <= 5:
            return u
        r = xp.zeros_like(u)
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        r[1:-1, 1:-1] = f[1:-1, 1:-1] + (around - 4 * u[1:-1, 1:-1]) / h**2
        r = (r[1:-2:2] + 2 * r[2:-1:2] + r[3::2]) / 4
        coarse = xp.pad((r[:, 1:-2:2] + 2 * r[:, 2:-1:2] + r[:, 3::2]) / 4, 1)
        e = cycle(xp.zeros_like(coarse), coarse, 2 * h)
        u[::2, ::2] += e
        u[1::2, ::2] += 0.5 * (e[1:] + e[:-1])
        u[::2, 1::2] += 0.5 * (e[:, 1:] + e[:, :-1])
        u[1::2, 1::2] += 0.25 * (e[1:, 1:] + e[1:, :-1] + e[:-1, 1:] + e[:-1, :-1])
        smooth(u, f, h)
        return u

    s = xp.linspace(0, 1, cells + 1)
    f = xp.exp(-50 * ((s[:, None] - 0.3) ** 2 + (s[None, :] - 0.6) ** 2))
    u = xp.zeros_like(f)
    for _ in range(cycles):
        u = cycle(u, f, 1 / cells)
    return u[::4, ::4]


@sized(full=(2160, 3840, 48), small=(6, 8, 2))
def video_edges(xp: Any, height: int, width: int, frames: int) -> Any:
    """For each frame of bytes: grey, equalised by a table, blurred, Sobel's edges, a running average."""
    y, x = xp.arange(height)[:, None, None], xp.arange(width)[None, :, None]
    noise = 40 * scatter(xp, height * width * 3, 0).reshape(height, width, 3)
    scene = ((x * x + y * y * xp.asarray([1, 2, 3])) // width % 200 + noise).astype(xp.uint8)
    average = xp.zeros((height - 2, width - 2))
    for t in range(frames):
        frame = xp.roll(scene, 3 * t, axis=1).astype(xp.int32)
        grey = ((77 * frame[..., 0] + 150 * frame[..., 1] + 29 * frame[..., 2]) >> 8).astype(xp.uint8)
        below = xp.cumsum(xp.bincount(grey.ravel(), minlength=256))
        table = (255 * below // below[-1]).astype(xp.uint8)
        wide = xp.pad(table[grey].astype(xp.float32), 2, mode="reflect")
        taps = list(enumerate([1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16]))
        wide = sum(tap * wide[i : i + height] for i, tap in taps)
        blurred = sum(tap * wide[:, i : i + width] for i, tap in taps)
        across, down = blurred[:, 2:] - blurred[:, :-2], blurred[2:] - blurred[:-2]
        gx, gy = across[:-2] + 2 * across[1:-1] + across[2:], down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
        average = 0.9 * average + 0.1 * xp.clip(xp.hypot(gx, gy) - 20, 0, 255)
    return average[::2, ::2].astype(xp.float32)


FURTHER = [
    gram_schmidt, window_convolution, row_filter, escape_time, n_body, k_means, floyd_warshall, page_rank,
    multigrid, video_edges,
]  # fmt: skip

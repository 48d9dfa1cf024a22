"""Seeded random programs, as source text that runs under NumPy or frontend.

A program is written while NumPy runs it, so each line fits the shapes before it. Thresholds are offset
by odd constants, so that rounding cannot decide a comparison and finite differences meet no kink.
"""

import functools
import math
import random
from dataclasses import dataclass, field

import numpy as np

UNARY = [
    "-{x}", "abs({x} + .0123)", "xp.sign({x} + .0123)", "xp.linalg.norm(xp.stack([{x}, 1 + 0*{x}]), axis=0)",
    "xp.cbrt(2 + xp.sin({x}))",
    "xp.exp(xp.sin({x}))", "xp.exp2(xp.cos({x}))", "xp.expm1(xp.tanh({x}))", "xp.log(2 + xp.tanh({x}))",
    "xp.log2(1 + {x}**2)", "xp.log10(1 + {x}**4)", "xp.log1p({x}**2)", "xp.tan(xp.tanh({x}))",
    "xp.arcsin(.9*xp.sin({x}))", "xp.arccos(.9*xp.cos({x}))", "xp.arctan({x})", "xp.sinh(xp.sin({x}))",
    "xp.cosh(xp.cos({x}))", "xp.arcsinh({x})", "xp.arccosh(2 + {x}**2)", "xp.arctanh(.9*xp.tanh({x}))",
    "xp.floor({x}*1.37 + .0123)", "xp.ceil({x}*1.37 + .0123)", "xp.trunc({x}*1.37 + .0123)",
    "xp.rint({x}*1.37 + .0123)", "xp.clip({x}, -.5123, .7123)", "(1.5 + xp.sin({x}))**-1.5", "{x}*.7 + 1",
    "xp.ldexp({x}, -1)", "xp.nextafter({x}, 99)", "abs(xp.exp(1j*{x}) + 2)", "xp.sqrt({x} + 1j).imag",
]  # fmt: skip
BINARY = [
    "{x} + {y}", "{x} - {y}", "{x} * {y}", "{x} / (1 + {y}*{y})", "({x} + .0123) // (1.1 + {y}*{y})",
    "({x} + .0123) % (1.1 + {y}*{y})", "xp.fmod({x} + .0123, 1.1 + {y}*{y})",
    "(2 + xp.sin({x})) ** xp.tanh({y})", "xp.maximum({x}, {y} + .0123)", "xp.minimum({x}, {y} + .0123)",
    "xp.fmax({x}, {y} + .0123)", "xp.fmin({x}, {y} + .0123)", "xp.hypot({x}, 2 + xp.sin({y}))",
    "xp.arctan2({x}, 2 + xp.sin({y}))", "xp.copysign({x} + .0123, {y} + .0123)", "xp.logaddexp({x}, {y})",
    "xp.logaddexp2({x}, {y})", "xp.where({x} > {y} + .0123, {x}, 2*{y})",
    "xp.where(({x} <= .0123) | ~({y} < .0123), {y}, .5)",
    "xp.where(xp.signbit({x} + .0123) ^ xp.isnan({y}), {x}, {y})",
    "{x} * (({i} & 3) + ({j} | 1) - ({i} ^ {j}) + ~{j})", "{y} + (({i} << 2) >> 1) % 5 - xp.gcd({i}, {j})",
    "{x} + xp.lcm({i}, {j}) % 7",
    "{x} * ({i} == {j}) + {j} // 2 + 2 ** ({i} % 3)", "(({x} + 1j*{y}).conj() / ({y} + 2j)).real",
]  # fmt: skip
REDUCTIONS = ["sum", "mean", "max", "min", "prod", "var", "argmax", "argmin", "any"]


@dataclass
class Program:
    inputs: dict[str, np.ndarray]
    lines: list[str] = field(default_factory=list)

    def run(self, xp, inputs, reading=True):
        """The variables at the end, and copies of what was read on the way."""
        reads = []
        scope = {
            "xp": xp,
            "np": np,
            "read": lambda x: reads.append(np.array(x)) if reading else None,
            **inputs,
        }
        scope["elsewhere"] = lambda x: x.copy() if xp is np else x.to_device("cpu").copy().to_device(x.device)
        exec("\n".join(self.lines), scope)
        return {name: value for name, value in scope.items() if name[0] == "v"}, reads

    @property
    def reads_masks(self):
        return any("> .0123]" in line for line in self.lines)

    def fresh_inputs(self, convert=np.array):
        return {name: convert(value) for name, value in self.inputs.items()}

    def __str__(self):
        return "\n".join([f"# {name}: {value.shape}" for name, value in self.inputs.items()] + self.lines)


@functools.cache
def generate(seed):
    return _Writer(seed).program


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        rng = np.random.default_rng(seed)
        self.program = Program({f"v{i}": rng.standard_normal(self.shape(least=1)) for i in range(3)})
        self.values = self.program.fresh_inputs()
        makers = [self.unary, self.binary, self.view, self.write, self.update] * 3 + [
            self.reduction, self.reduction, self.product, self.join, self.gather, self.scatter, self.mask,
            self.create, self.copy, self.read, self.forget, self.overlap, self.scan, self.rows, self.rows,
        ]  # fmt: skip
        length = self.random.randint(5, 50)
        while len(self.program.lines) < length:
            line = self.random.choice(makers)(self.random.choice(list(self.values)))
            if line:
                self.attempt(line)

    def attempt(self, line):
        """Keep the line unless it makes values huge. NumPy must accept it."""
        line = line.replace("NEW", f"v{len(self.program.lines) + 3}")
        self.values, _ = Program({}, [line]).run(np, self.values)
        if all(x.size <= 512 and x.ndim <= 4 and (abs(x) < 100).all() for x in self.values.values()):
            self.program.lines.append(line)
        else:
            self.values, _ = self.program.run(np, self.program.fresh_inputs())

    def shape(self, least=0):
        return tuple(
            self.random.choice([0] + [1, 2, 3, 4, 5, 8] * 4) for _ in range(self.random.randint(least, 3))
        )

    def fitting(self, shape, onto=False):
        """A variable that broadcasts with `shape`, or onto it."""
        names = []
        for name, value in self.values.items():
            pairs = list(zip(value.shape[::-1], shape[::-1]))
            if all(a in (1, b) or (b == 1 and not onto) for a, b in pairs) and (
                value.ndim <= len(shape) or not onto
            ):
                names.append(name)
        return self.random.choice(names) if names else "xp.asarray(.37)"

    def is_writeable(self, x):
        return isinstance(self.values[x], np.ndarray) and self.values[x].flags.writeable

    def shape_of(self, expression):
        return np.shape(eval(expression, {"xp": np, "np": np, **self.values}))

    def basic_key(self, x):
        items = []
        for size in self.values[x].shape:
            start, stop = (self.random.choice(["", self.random.randint(-size, size)]) for _ in range(2))
            choices = [":", "::-1", f"{start}:{stop}:{self.random.choice([1, 1, 2, -1, -2])}", "1:", ":-1"]
            items.append(
                self.random.choice(
                    choices + [str(self.random.randrange(-size, size))] * 2 if size else choices
                )
            )
            items += ["None"] * (self.random.random() < 0.07)
        return ", ".join(items) or "..."

    def advanced_key(self, x):
        shape = self.random.choice([(3,), (5,), (2, 2), (0,), (1,)])
        items = []
        for size in self.values[x].shape:
            choices = [":", "::-1"]
            if size:
                indices = [self.random.randrange(-size, size) for _ in range(math.prod(shape))]
                made = f"{self.random.choice(['np', 'xp'])}.array({indices}, int).reshape({shape})"
                choices += [made, made, made, str(self.random.randrange(size))]
            items.append(self.random.choice(choices))
        return ", ".join(items) if any("array" in item for item in items) else None

    def unary(self, x):
        return "NEW = " + self.random.choice(UNARY).format(x=x)

    def binary(self, x):
        y = self.fitting(self.values[x].shape)
        i, j = (f"({name}*3.1 + .0123).astype(xp.int32)" for name in (x, y))
        return "NEW = " + self.random.choice(BINARY).format(x=x, y=y, i=i, j=j)

    def view(self, x):
        value = self.values[x]
        axes = self.random.sample(range(value.ndim), value.ndim)
        shape = self.random.choice(
            [
                (value.size,),
                value.shape[::-1],
                (1, *value.shape),
                (*value.shape[2:], math.prod(value.shape[:2])),
            ]
        )
        if not isinstance(value, np.ndarray):
            return f"NEW = xp.asarray({x}).reshape({shape})"
        sliced = f"{x}[{self.basic_key(x)}]"
        views = [
            sliced,
            sliced,
            sliced,
            f"{x}.transpose({axes})",
            f"{x}.T",
            f"{x}.reshape({shape})",
            f"{x}.ravel()",
        ]
        views += [f"{x}.diagonal()"] * (value.ndim > 1)
        views += [f"xp.lib.stride_tricks.sliding_window_view({x}, 2, 0)"] * (value.shape[:1] > (1,))
        return "NEW = " + self.random.choice([*views, f"xp.broadcast_to({x}, {(2, *value.shape)})"])

    def write(self, x):
        if self.is_writeable(x):
            target = f"{x}[{self.basic_key(x)}]"
            operator = self.random.choice(["=", "=", "+=", "*="])
            return f"{target} {operator} {self.fitting(self.shape_of(target), onto=True)}"

    def update(self, x):
        if self.is_writeable(x) or not isinstance(self.values[x], np.ndarray):
            operator = self.random.choice(["+=", "-=", "*="])
            return f"{x} {operator} {self.fitting(self.values[x].shape, onto=True)}"

    def overlap(self, x):
        value = self.values[x]
        if self.is_writeable(x) and value.ndim and len(value):
            lines = [
                f"{x}[1:] += {x}[:-1]",
                f"{x}[:-1] = {x}[1:]",
                f"{x}[::-1] -= .5*{x}",
                f"{x}[::-1] = {x}",
                f"{x} *= {x}[0]",
            ]
            if value.ndim == 2 and value.size:
                lines += [f"{x} += .3*xp.outer({x}[:, 0], {x}[-1])", f"{x} -= xp.outer({x}[:, -1], {x}[0])"]
            return self.random.choice(lines)

    def scan(self, x):
        axis = self.random.choice([None, *range(self.values[x].ndim)])
        return f"NEW = xp.{self.random.choice(['cumsum', 'cumprod'])}({x}, {axis})"

    def reduction(self, x):
        value, name = self.values[x], self.random.choice(REDUCTIONS)
        axes = tuple(axis for axis in range(value.ndim) if self.random.random() < 0.5) or None
        if name.startswith("arg") and axes:
            axes = axes[0]
        if value.size or name in ("sum", "prod", "any"):
            operand = f"({x} > .0123)" if name == "any" else x
            if name.startswith("arg"):  # rounding must not decide between values that are all but equal
                operand = f"xp.floor({x}*13.7 + .0123)"
            reduced = f"{operand}.{name}(axis={axes}, keepdims={self.random.random() < 0.3})"
            return f"NEW = {reduced}" + " * .5" * (name in ("any", "argmax", "argmin"))

    def rows(self, x):
        """Reductions with their consumers, and nothing in between held."""
        value = self.values[x]
        axes = tuple(axis for axis in range(value.ndim) if self.random.random() < 0.5) or None
        over, y = f"(axis={axes}, keepdims=True)", self.fitting(value.shape, onto=True)
        lines = [
            f"xp.exp({x} - {x}.max{over}) / xp.exp({x} - {x}.max{over}).sum{over}",
            f"({x} - {x}.mean{over}) / xp.sqrt({x}.var{over} + .1) * {y}",
            f"({x} * {y}).sum{over} - xp.tanh({x}.min{over})",
            f"(({x} - {x}.mean{over})**2 * {y}).sum(axis={axes})",
        ]
        return value.size and f"NEW = {self.random.choice(lines)}"

    def product(self, x):
        value = self.values[x]
        if value.ndim:
            vector = self.fitting(value.shape[-1:], onto=True)
            vector = f"xp.broadcast_to({vector}, {value.shape[-1:]})"
            lines = [f"{x} @ {vector}", f"xp.outer({x}, {vector})", f"xp.dot({x}, {vector})"]
            lines += [f"{x} @ xp.swapaxes({x}, -1, -2)", f"{vector} @ xp.swapaxes({x}, -1, -2)"] * (
                value.ndim > 1
            )
            return f"NEW = xp.tanh({self.random.choice(lines)}).copy()"

    def join(self, x):
        value = self.values[x]
        other = f"xp.broadcast_to({self.fitting(value.shape, onto=True)}, {value.shape})"
        if value.ndim and self.random.random() < 0.6:
            return f"NEW = xp.concatenate([{x}, {other}, -{x}], {self.random.randrange(value.ndim)})"
        return f"NEW = xp.stack([{other}, {x}], {self.random.randint(0, value.ndim)})"

    def gather(self, x):
        key = self.advanced_key(x)
        return key and f"NEW = {x}[{key}].copy()"  # NumPy leaves the layout of these unspecified

    def scatter(self, x):
        key = self.advanced_key(x)
        if key and self.is_writeable(x):
            shape = self.shape_of(f"{x}[{key}]")
            distinct = (
                f"{self.fitting(shape, onto=True)} + xp.arange({math.prod(shape)}).reshape({shape}) / 9"
            )
            return f"{x}[{key}] {self.random.choice(['=', '=', '+='])} {distinct}"

    def mask(self, x):
        if self.values[x].ndim:
            chosen = f"{x}[{x} > .0123]"
            writes = [f"{chosen} = {self.fitting((), onto=True)}", f"{chosen} *= -.5"] * self.is_writeable(x)
            return self.random.choice([f"NEW = {chosen}", *writes])

    def create(self, x):
        shape = self.shape()
        return "NEW = " + self.random.choice(
            [
                f"xp.zeros({shape})",
                f"xp.ones_like({x})",
                f"xp.arange({math.prod(shape)}.).reshape({shape}) / 7",
            ]
        )

    def copy(self, x):
        return "NEW = " + self.random.choice([f"{x}.copy()", f"xp.copy({x})", f"elsewhere({x})"])

    def read(self, x):
        return f"read({x})"

    def forget(self, x):
        return f"del {x}" if len(self.values) > 3 else None

"""What the front end costs the host: recording ops, and flushing a plan that is cached."""

import numpy

import frontend as fnp

STEPS = 25  # of four ops each


def _chain(x: fnp.Array) -> fnp.Array:
    for _ in range(STEPS):
        x = fnp.tanh(x * 1.01 + 0.5) - x
    return x


class _OnDevice:
    params = ["cpu", "cuda"]
    param_names = ["device"]

    def setup(self, device: str) -> None:
        try:
            self.x = fnp.array(numpy.linspace(0, 1, 1024, dtype=numpy.float32), device=device)
        except RuntimeError as error:
            raise NotImplementedError(str(error)) from error
        fnp.compute(_chain(self.x), wait=True)
        fnp.compute(self.x + 1, wait=True)


class Recording(_OnDevice):
    def time_100_ops(self, device: str) -> None:
        _chain(self.x)

    def time_100_ops_and_their_gradient(self, device: str) -> None:
        fnp.grad(_chain)(self.x)


class Flushing(_OnDevice):
    def time_record_and_flush_1_op(self, device: str) -> None:
        fnp.compute(self.x + 1)

    def time_record_and_flush_100_ops(self, device: str) -> None:
        fnp.compute(_chain(self.x))

    def track_launches_for_100_ops(self, device: str) -> int:
        fnp.stats(reset=True)
        fnp.compute(_chain(self.x))
        return fnp.stats()["launches"]

    track_launches_for_100_ops.unit = "launches"

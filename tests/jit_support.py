"""Count a `jit` function's recordings from outside it: a counter inside would be a side effect."""

from unittest import mock

import frontend as fnp
from frontend._transforms.jit import api


def counted(f):
    """`jit(f)`, and a list that grows at each recording."""
    jitted, recordings, record = fnp.jit(f), [], api.recorded

    def spy(*args):
        recordings.append(None)
        return record(*args)

    def call(*args, **kwargs):
        with mock.patch.object(api, "recorded", spy):
            return jitted(*args, **kwargs)

    return call, recordings

"""torchaudio's CUDA decoder in a process of its own, as it can crash or hang the one that calls it."""

import multiprocessing
import subprocess
import sys
import weakref
from multiprocessing.connection import Connection

import torch

_PATIENCE_SECONDS = 30
_TRIAL_CALLS = 5


class Decoder:
    """A call decodes the logits (N, T, A), which stay on the GPU, and gives each sequence's best tokens."""

    def __init__(self, logits: torch.Tensor, beam: int) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            command = [sys.executable, "-P", __file__, str(theirs.fileno())]
            self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()])
        weakref.finalize(self, _end, self._process)
        try:
            self._answer()
            self._connection.send((logits.numpy(), beam))
            for _ in range(_TRIAL_CALLS):
                self()
        except (EOFError, OSError) as error:
            _end(self._process)
            raise NotImplementedError("torchaudio's decoder crashed or hung") from error

    def __call__(self) -> list[list[int]]:
        self._connection.send(None)
        return self._answer()

    def _answer(self) -> list[list[int]]:
        if not self._connection.poll(_PATIENCE_SECONDS):
            raise TimeoutError("torchaudio's decoder does not answer")
        return self._connection.recv()


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


def _serve(connection: Connection) -> None:
    from torchaudio.models.decoder import cuda_ctc_decoder

    connection.send([])
    values, beam = connection.recv()
    logits = torch.from_numpy(values).cuda()
    N, T, A = logits.shape
    lengths = torch.full((N,), T, dtype=torch.int32, device="cuda")
    decode = cuda_ctc_decoder(list(map(str, range(A))), nbest=1, beam_size=beam)
    while connection.recv() is None:
        best = [hypotheses[0].tokens for hypotheses in decode(logits.log_softmax(2), lengths)]
        connection.send([x.tolist() if torch.is_tensor(x) else x for x in best])


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))

"""What the kernels and the reference are told about a search, and its limits."""

from typing import NamedTuple

OP = "ctc_beam_search"
WIDEST_BEAM = 256
MOST_TOKENS_TRIED = 1024
LARGEST_WEIGHT = 10**6  # of any weight or bonus, so that no score overflows
MOST_FRAMES = 2**23 - 1  # so that a frame and a slot of the beam make one int32


class Settings(NamedTuple):
    beam: int
    n_best: int
    blank: int
    tried: int  # the length of each frame's shortlist of tokens
    separator: int  # a token that every shortlist has, or -1
    order: int  # of the model, or 0
    weight: float  # nats for each unit of the model's log10
    length_bonus: float
    unknown_penalty: float
    unknown_outlook: float  # the most that a word is expected to add, once no known word starts as it does

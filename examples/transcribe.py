"""Print what a recording says, with each word's times, and draw the words over the waveform.

Given a transcript, it aligns that. Otherwise it decodes by beam search, with an n-gram model if there is one.
The acoustic model is any that `transformers` loads for CTC over characters, such as wav2vec 2.0.
It needs the extra packages of `pip install ".[speech]"`.
"""

import argparse
import math
import sys
import unicodedata
from pathlib import Path
from typing import NamedTuple

import numpy
import soundfile
import torch
import transformers
from matplotlib.figure import Figure
from scipy.signal import resample_poly
from tqdm import tqdm

import tritonops

WINDOW, CONTEXT = 1000, 100  # frames in a chunk, and extra on either side: attention is quadratic
ROW_SECONDS, MOST_ROWS = 10, 12


class Word(NamedTuple):
    text: str
    start: float
    end: float
    confidence: float


class Listener:
    def __init__(self, name: str) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.model = transformers.AutoModelForCTC.from_pretrained(name).to(self.device)
        self.extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.tokens: list[str] = tokenizer.convert_ids_to_tokens(range(self.model.config.vocab_size))
        self.blank, self.delimiter = tokenizer.pad_token_id, tokenizer.word_delimiter_token_id
        self.rate, self.hop = self.extractor.sampling_rate, self.model.config.inputs_to_logits_ratio

    @torch.inference_mode()
    def logits(self, samples: numpy.ndarray) -> torch.Tensor:
        """(T, 1, A), for a recording of any length."""
        samples, parts = numpy.pad(samples, (0, 2 * self.hop)), []  # a frame is longer than the hop
        for first in tqdm(range(0, len(samples) // self.hop - 1, WINDOW), "listening", delay=2, leave=False):
            before = min(first, CONTEXT)
            heard = samples[(first - before) * self.hop : (first + WINDOW + CONTEXT) * self.hop]
            features = self.extractor(heard, sampling_rate=self.rate, return_tensors="pt").to(self.device)
            parts.append(self.model(**features).logits[0, before : before + WINDOW])
        return torch.cat(parts)[:, None]

    def spelling(self, word: str) -> list[int]:
        """Without punctuation. A word that the alphabet cannot spell, such as a number, is the wildcard."""
        labels = []
        for letter in word.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").strip("'"):
            plain = unicodedata.normalize("NFKD", letter)[0]
            forms = [
                form for x in (letter, plain) for form in (x, x.upper(), x.lower()) if form in self.tokens
            ]
            if forms and self.tokens.index(forms[0]) != self.delimiter:
                labels.append(self.tokens.index(forms[0]))
            elif letter.isalnum():
                return [len(self.tokens)]
        return labels


def read_audio(path: Path, rate: int) -> numpy.ndarray:
    with path.open("rb") as file:
        channels, recorded_at = soundfile.read(file, dtype="float32", always_2d=True)
    if not len(channels):
        raise ValueError(f"{path} holds no sound")
    return resample_poly(channels.mean(1), rate, recorded_at)


def decode(listener: Listener, logits: torch.Tensor, lm: tritonops.NGramModel | None, beam: int) -> list[int]:
    found = tritonops.ctc_beam_search(
        logits, beam=beam, blank=listener.blank, lm=lm, length_bonus=0.0 if lm is None else 1.5
    )
    return found.tokens[0, 0, : found.counts[0, 0]].tolist()


def timed_words(listener: Listener, logits: torch.Tensor, labels: list[int]) -> list[Word]:
    wildcard, seconds = len(listener.tokens), listener.hop / listener.rate
    path, log_probs = tritonops.ctc_align(logits, [labels], blank=listener.blank, wildcard=wildcard)
    if path[0, 0] < 0:
        raise ValueError(f"the transcript's {len(labels)} letters do not fit {len(logits) * seconds:.1f} s")
    spans = tritonops.ctc_spans(path, log_probs, blank=listener.blank, delimiter=listener.delimiter)
    letters = [[*listener.tokens, "*"][token] for token in labels]
    fields = spans.token_starts, spans.token_ends, spans.starts, spans.ends, spans.confidences
    return [
        Word("".join(letters[first:last]), start * seconds, end * seconds, confidence)
        for first, last, start, end, confidence in zip(*(x[0, : spans.counts[0]].tolist() for x in fields))
    ]


def align(listener: Listener, logits: torch.Tensor, transcript: str) -> list[Word]:
    spelt = [(word, labels) for word in transcript.split() if (labels := listener.spelling(word))]
    if not spelt:
        raise ValueError("the transcript has no words")
    labels = [label for _, letters in spelt for label in (*letters, listener.delimiter)][:-1]
    return [word._replace(text=text) for word, (text, _) in zip(timed_words(listener, logits, labels), spelt)]


def draw(samples: numpy.ndarray, rate: int, words: list[Word], path: Path) -> None:
    duration = len(samples) / rate
    rows, width = min(math.ceil(duration / ROW_SECONDS), MOST_ROWS), min(duration, ROW_SECONDS)
    figure, peak = Figure(figsize=(14, 2 * rows + 0.5), layout="constrained"), abs(samples).max() or 1
    for row, axes in enumerate(figure.subplots(rows, squeeze=False)[:, 0]):
        start = row * ROW_SECONDS
        part = samples[start * rate : (start + ROW_SECONDS) * rate]
        axes.plot(start + numpy.arange(len(part)) / rate, part / peak, linewidth=0.4)
        axes.set(xlim=(start, start + width), ylim=(-1, 1.7), yticks=[])
        for place, word in enumerate(words):
            if word.end > start and word.start < start + width:
                axes.axvspan(word.start, word.end, color="orange", alpha=0.1 + 0.25 * word.confidence)
                middle, height = (word.start + word.end) / 2, 1.1 + 0.3 * (place % 2)
                axes.text(middle, height, word.text, ha="center", size=9, clip_on=True, parse_math=False)
    figure.supxlabel("seconds" if duration <= rows * ROW_SECONDS else f"seconds, of {duration:.0f} in all")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path, help="WAV, FLAC, Ogg or MP3")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--transcript", type=Path, help="a text file of what is said")
    source.add_argument("--lm", type=Path, help="an n-gram model over words, as an ARPA file")
    parser.add_argument("--encoding", default="utf-8-sig", help="that of the transcript")
    parser.add_argument(
        "--model", default="facebook/wav2vec2-base-960h", help="a name on the hub, or a folder"
    )
    parser.add_argument("--beam", type=int, default=16)
    parser.add_argument("--picture", type=Path, default=Path("transcribe.png"))
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        transcript = options.transcript and options.transcript.read_text(options.encoding)
        listener = Listener(options.model)
        delimiter = listener.tokens[listener.delimiter]
        lm = options.lm and tritonops.NGramModel.from_arpa(options.lm, listener.tokens, delimiter=delimiter)
        samples = read_audio(options.audio, listener.rate)
        logits = listener.logits(samples)
        if transcript is None:
            words = timed_words(listener, logits, decode(listener, logits, lm, options.beam))
        else:
            words = align(listener, logits, transcript)
        draw(samples, listener.rate, words, options.picture)
    except UnicodeDecodeError:
        sys.exit(f"{options.transcript} is not {options.encoding}; name its encoding with --encoding")
    except soundfile.LibsndfileError as error:
        sys.exit(f"{options.audio} cannot be read as sound: {error.error_string}")
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    print(" ".join(word.text for word in words) or "(no speech)")
    for word in words:
        print(f"{word.start:8.2f} {word.end:8.2f}  {word.confidence:.2f}  {word.text}")
    print(f"The picture is {options.picture}", file=sys.stderr)


if __name__ == "__main__":
    main()

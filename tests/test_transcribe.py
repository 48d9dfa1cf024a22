"""examples/transcribe.py on synthetic speech, whose words are spoken apart so that their times are known."""

import difflib
import io
import itertools
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.unguarded]
PHRASES = ["the quick brown fox", "we will go to the river"]
ARPA = "\\data\\\nngram 1={}\n\n\\1-grams:\n{}\n\n\\end\\\n"


def speak(phrases, path):
    """Each phrase's start and end, in a stereo file with a second of silence before each."""
    soundfile, parts, times = pytest.importorskip("soundfile"), [], []
    for phrase in phrases:
        spoken = subprocess.run(
            ["espeak-ng", "-s", "140", "--stdout", phrase], capture_output=True, check=True
        )
        samples, rate = soundfile.read(io.BytesIO(spoken.stdout))
        parts += [np.zeros(rate), np.trim_zeros(samples)]
        end = sum(map(len, parts)) / rate
        times.append((end - len(parts[-1]) / rate, end))
    soundfile.write(path, np.concatenate([*parts, np.zeros(rate // 2)])[:, None].repeat(2, 1), rate)
    return times


@pytest.fixture(scope="module")
def example():
    if not shutil.which("espeak-ng"):
        pytest.skip("needs espeak-ng")
    pytest.importorskip("transformers")
    main = runpy.run_path(Path(__file__).parent.parent / "examples" / "transcribe.py")["main"]
    scope = main.__globals__
    listener = scope["Listener"]("facebook/wav2vec2-base-960h")
    scope.update(Listener=lambda name: listener, WINDOW=150, CONTEXT=50)  # so that there are several windows
    return main


@pytest.fixture
def transcribe(example, tmp_path, monkeypatch, capsys):
    def run(audio, *options):
        monkeypatch.setattr(
            sys, "argv", ["", *map(str, (audio, "--picture", tmp_path / "words.png", *options))]
        )
        example()
        text, *lines = capsys.readouterr().out.splitlines()
        assert (tmp_path / "words.png").read_bytes().startswith(b"\x89PNG")
        return text, [[*map(float, line.split()[:3])] for line in lines]

    monkeypatch.setattr("tritonops.runtime.devices.interpreting", lambda: False)
    return run


def assert_timed(words, times, first_count):
    for phrase, (start, end) in zip((words[:first_count], words[first_count:]), times):
        assert abs(phrase[0][0] - start) < 0.2 and abs(phrase[-1][1] - end) < 0.3
    assert all(a[0] < a[1] <= b[0] for a, b in itertools.pairwise(words))


def test_it_reads_and_aligns_speech(transcribe, tmp_path):
    audio, transcript, lm = (tmp_path / name for name in ("speech.wav", "said.txt", "words.arpa"))
    times, said = speak(PHRASES, audio), " ".join(PHRASES)
    known = ["<s>", "</s>", *dict.fromkeys(said.split())]
    lm.write_text(ARPA.format(len(known), "\n".join(f"-1 {x}" for x in known)))
    assert difflib.SequenceMatcher(None, transcribe(audio)[0], said.upper()).ratio() > 0.9
    text, words = transcribe(audio, "--lm", lm)
    assert text == said.upper()
    assert_timed(words, times, 4)

    # The alphabet has no digits, so the wildcard stands for that word.
    transcript.write_text("“The quick brown fox.”\r\nWe will go 2 the rivér!\r\n", "utf-8-sig")
    text, words = transcribe(audio, "--transcript", transcript)
    assert text == "“The quick brown fox.” We will go 2 the rivér!"
    assert_timed(words, times, 4)
    assert np.median([confidence for _, _, confidence in words]) > 0.8


def test_it_says_what_is_wrong(transcribe, tmp_path):
    audio, transcript = tmp_path / "speech.flac", tmp_path / "said.txt"
    speak(["no"], audio)
    transcript.write_text("far too many words " * 30)
    with pytest.raises(SystemExit, match=r"\d+ letters do not fit"):
        transcribe(audio, "--transcript", transcript)
    with pytest.raises(SystemExit, match=r"said\.txt cannot be read as sound"):
        transcribe(transcript)
    transcript.write_text("no", "utf-16")
    with pytest.raises(SystemExit, match="name its encoding with --encoding"):
        transcribe(audio, "--transcript", transcript)

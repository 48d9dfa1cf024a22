"""What the tokens of an alphabet spell."""

from collections.abc import Callable, Iterable

Case = Callable[[str], str]
# In order of preference: on a tie, folding to one case also lets tokens of the other case match.
CASES: dict[str, Case] = {"lower": str.lower, "upper": str.upper, "kept": str}


def texts_of(op: str, tokens: Iterable[str], delimiter: str | None) -> list[str]:
    """Each token's text, with a space first if it ends the word before it."""
    if isinstance(tokens, dict | set):
        raise TypeError(f"{op}: tokens must be in the order of their ids, not a {type(tokens).__name__}")
    texts = list(tokens)
    for text in texts:
        if not isinstance(text, str):
            raise TypeError(f"{op}: tokens must be strings, not {type(text).__name__}")
    if delimiter is None:
        return texts
    if not isinstance(delimiter, str):
        raise TypeError(f"{op}: delimiter must be a string, such as '|', not {type(delimiter).__name__}")
    if not delimiter or not any(text.startswith(delimiter) for text in texts):
        raise ValueError(f"{op}: no token is, or starts with, the delimiter {delimiter!r}")
    for number, token in enumerate(texts):
        rest = token
        while rest.startswith(delimiter):
            rest = rest.removeprefix(delimiter)
        if delimiter in rest:
            raise ValueError(f"{op}: token {token!r} has the delimiter {delimiter!r} after its start")
        texts[number] = rest if rest == token else " " + rest
    return texts


def characters_of(texts: Iterable[str]) -> set[str]:
    """Special tokens, such as <pad> and [UNK], spell nothing."""
    return {character for text in texts if text[:1] + text[-1:] not in ("<>", "[]") for character in text}

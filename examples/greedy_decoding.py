"""argmax in two common shapes: a language model's next token, and a segmentation's labels."""

import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import fastkern as fk

VOCABULARY, WIDTH, CLASSES = 151_936, 16, 21


def decode(argmax: Callable[..., Any], embeddings: np.ndarray, steps: int) -> list[int]:
    """A toy model, whose next logits depend on the tokens so far."""
    tokens, state = [0], np.zeros(WIDTH, np.float32)
    for _ in range(steps):
        state = np.roll(0.5 * state + embeddings[tokens[-1]], 1)
        tokens.append(int(argmax((embeddings @ state).astype(np.float16))))
    return tokens


def compare(name: str, *calls: Callable[[], object]) -> None:
    ours, numpys = (min(timeit.repeat(call, number=1, repeat=5)) for call in calls)
    print(f"{name}: {ours * 1e6:.0f} us on {fk.last_route().backend}, NumPy {numpys * 1e6:.0f} us")


def main() -> None:
    rng = np.random.default_rng(0)
    embeddings = rng.standard_normal((VOCABULARY, WIDTH), np.float32)
    tokens = decode(fk.argmax, embeddings, 8)
    print("Tokens:", tokens)
    logits = (embeddings @ embeddings[0]).astype(np.float16)
    compare("One token from float16 logits", lambda: fk.argmax(logits), logits.argmax)

    scores = rng.standard_normal((CLASSES, 512, 512), np.float32)
    labels = np.empty((512, 512), np.uint8)  # written directly, with no int64 array between
    compare("A label map", lambda: fk.argmax(scores, 0, labels), lambda: scores.argmax(0))
    confidence, _ = fk.max_with_index(scores, axis=0)
    print(f"Mean winning score: {confidence.mean():.3f}")

    assert tokens == decode(np.argmax, embeddings, 8)
    assert np.array_equal(labels, scores.argmax(0))
    print("The same as NumPy's.")


if __name__ == "__main__":
    main()

"""A language model's next token by top-k sampling, and a segmentation's labels by argmax."""

import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import fastkern as fk

VOCABULARY, WIDTH, CANDIDATES, CLASSES = 151_936, 16, 50, 21


def top_k_by_sorting(logits: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Only a stable sort gives NumPy a rule for ties, which are common among 16-bit logits."""
    indices = np.argsort(-logits, kind="stable")[:k]
    return logits[indices], indices


def decode(top_k: Callable[..., Any], embeddings: np.ndarray, steps: int) -> list[int]:
    """Samples from a toy model, whose next logits depend on the tokens so far."""
    rng, tokens, state = np.random.default_rng(1), [0], np.zeros(WIDTH, np.float32)
    for _ in range(steps):
        state = np.roll(0.5 * state + embeddings[tokens[-1]], 1)
        logits, candidates = top_k((embeddings @ state).astype(np.float16), CANDIDATES)
        weights = np.exp(logits.astype(np.float64) - logits[0])
        tokens.append(int(rng.choice(candidates, p=weights / weights.sum())))
    return tokens


def compare(name: str, *calls: Callable[[], object]) -> None:
    ours, numpys = (min(timeit.repeat(call, number=1, repeat=5)) for call in calls)
    print(f"{name}: {ours * 1e6:.0f} us on {fk.last_route().backend}, NumPy {numpys * 1e6:.0f} us")


def main() -> None:
    rng = np.random.default_rng(0)
    embeddings = rng.standard_normal((VOCABULARY, WIDTH), np.float32)
    tokens = decode(fk.top_k, embeddings, 8)
    print("Tokens:", tokens)
    logits = (embeddings @ embeddings[0]).astype(np.float16)
    compare(
        f"The best {CANDIDATES} of float16 logits",
        lambda: fk.top_k(logits, CANDIDATES),
        lambda: np.argpartition(logits, -CANDIDATES),
    )
    compare("The best one, for greedy decoding", lambda: fk.argmax(logits), logits.argmax)

    scores = rng.standard_normal((CLASSES, 512, 512), np.float32)
    labels = np.empty((512, 512), np.uint8)  # written directly, with no int64 array between
    compare("A label map", lambda: fk.argmax(scores, 0, labels), lambda: scores.argmax(0))
    confidence, _ = fk.max_with_index(scores, axis=0)
    print(f"Mean winning score: {confidence.mean():.3f}")

    assert tokens == decode(top_k_by_sorting, embeddings, 8)
    assert np.array_equal(labels, scores.argmax(0))
    print("The same as NumPy's.")


if __name__ == "__main__":
    main()

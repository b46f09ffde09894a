"""Search quantised embeddings for the nearest neighbours of queries, and measure the recall."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

import fastkern as fk

COUNT, WIDTH, QUERIES, NEIGHBOURS = 40_000, 256, 200, 10
# So many embeddings are decoded at a time, so that the whole table never exists as float32.
BATCH = 4096


def make_embeddings(rng: np.random.Generator, count: int) -> NDArray[np.float32]:
    """Unit vectors in clusters. As in language models, a few coordinates are far larger than the
    rest."""
    centres = rng.standard_normal((500, WIDTH), np.float32)
    vectors = rng.choice(centres, count) + rng.standard_normal((count, WIDTH), np.float32)
    vectors[:, ::64] *= 8
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def search(table: fk.Quantized, queries: NDArray[np.float32]) -> NDArray[np.intp]:
    """For each query, the rows of the table that have the largest products with it."""
    scores, rows = [], []
    for start in range(0, len(table.codes), BATCH):
        part = slice(start, start + BATCH)
        decoded = fk.dequantize(replace(table, codes=table.codes[part], scales=table.scales[part]))
        best = fk.top_k(queries @ decoded.T, NEIGHBOURS)
        scores.append(best.values)
        rows.append(best.indices + start)
    return np.take_along_axis(np.hstack(rows), fk.top_k(np.hstack(scores), NEIGHBOURS).indices, 1)


def main() -> None:
    vectors = make_embeddings(np.random.default_rng(0), COUNT + QUERIES)
    embeddings, queries = vectors[:COUNT], vectors[COUNT:]
    exact = fk.top_k(queries @ embeddings.T, NEIGHBOURS).indices
    print(f"The share of the {NEIGHBOURS} nearest among {COUNT:,} embeddings that a search finds:")
    print(f"{'format':8}{'bytes':>6}{'recall':>9}{'rotated':>9}")
    for format in ("int8", "fp8", "nvfp4", "mxfp4", "int4", "sign"):
        recalls = []
        for rotate in (None, WIDTH):
            table = fk.quantize(embeddings, format, rotate=rotate)
            found = search(table, queries)
            recalls.append((found[:, :, None] == exact[:, None]).any(1).mean())
        size = (table.codes.nbytes + table.scales.nbytes) // COUNT
        print(f"{format:8}{size:6}{recalls[0]:9.3f}{recalls[1]:9.3f}")


if __name__ == "__main__":
    main()

"""Solve a tall least-squares problem from a subsampled randomised Hadamard sketch of its rows.

Random signs and a transform along axis 0 spread every row over all the others. A uniform sample
then keeps the solution, even where a few rows matter far more than the rest.
"""

import time

import numpy as np

import fastkern as fk

ROWS, COLUMNS, SAMPLES = 100_000, 63, 2000


def sketch(table: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    padded = 1 << (len(table) - 1).bit_length()
    mixed = fk.fwht(table, padded, axis=0, norm="ortho", signs=rng.choice([-1, 1], padded))
    return mixed[rng.choice(padded, SAMPLES, replace=False)]


def main() -> None:
    rng = np.random.default_rng(0)
    a = rng.standard_normal((ROWS, COLUMNS))
    a[20:, :10] *= 1e-4  # so that twenty rows decide ten unknowns
    b = a @ rng.standard_normal(COLUMNS) + 0.01 * rng.standard_normal(ROWS)
    table, residuals = np.column_stack([a, b]), {}
    for name, shrink in [
        ("all rows", lambda: table),
        ("a plain sample", lambda: table[rng.choice(ROWS, SAMPLES)]),
        ("the sketch", lambda: sketch(table, rng)),
    ]:
        start = time.perf_counter()
        rows = shrink()
        solution = np.linalg.lstsq(rows[:, :-1], rows[:, -1], rcond=None)[0]
        seconds = time.perf_counter() - start
        residuals[name] = np.linalg.norm(a @ solution - b)
        print(f"From {name}: residual {residuals[name]:.3f} in {seconds * 1e3:.0f} ms")
    ratio = residuals["the sketch"] / residuals["all rows"]
    print(f"The sketched residual is {ratio:.3f} times the least.")


if __name__ == "__main__":
    main()

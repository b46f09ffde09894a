"""Processes, signals, exits and a million calls."""

import multiprocessing
import tracemalloc

import numpy as np
import pytest
from support.interpreters import python, run_script

import fastkern as fk


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_multiprocessing_after_the_pool_has_run(tmp_path, method):
    (tmp_path / "main.py").write_text(
        f"""
import multiprocessing, numpy as np, fastkern as fk

def peak(seed):
    a = np.random.default_rng(seed).standard_normal(2**20)
    return fk.argmax(a) == a.argmax(), fk.last_route().threads

if __name__ == "__main__":
    assert peak(0) == (True, 3)
    with multiprocessing.get_context({method!r}).Pool(2) as pool:
        assert pool.map(peak, range(4)) == [(True, 3)] * 4
"""
    )
    python(tmp_path / "main.py", FASTKERN_NUM_THREADS=3, FASTKERN_DEVICE="cpu")


@pytest.mark.parametrize("repeat", range(3))
def test_exit_with_work_in_flight_is_clean(repeat):
    done = run_script(
        f"""
        import threading, time
        def keep_calling(a):
            while True:
                fk.batch(fk.argmax, list(fk.fwht(a)))
        for _ in range(3):
            threading.Thread(target=keep_calling, args=[np.ones((256, 4096))], daemon=True).start()
        time.sleep(0.05 + 0.013 * {repeat})
        """,
        FASTKERN_NUM_THREADS=3,
    )
    assert done.stderr == ""


def test_ctrl_c_is_raised_by_the_end_of_a_long_call_and_harms_nothing():
    run_script(
        """
        import pytest, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x, begun = np.ones(2**25, np.float32), []
        def interrupt_once_begun():
            while x[1] == 1:
                pass
            signal.raise_signal(signal.SIGINT)
            sent.append(len(begun))
        sent, sender = [], threading.Thread(target=interrupt_once_begun)
        with pytest.raises(KeyboardInterrupt):
            sender.start()
            while True:
                begun.append(True)
                fk.fwht(x, out=x)
                x[...] = 1
        sender.join()
        assert len(begun) == sent[0], "a call began after the signal"
        assert fk.fwht(np.ones(2**20))[0] == 2**20
        """,
        FASTKERN_DEVICE="cpu",
    )


@pytest.mark.slow
@pytest.mark.linux
def test_a_million_calls_leak_neither_memory_nor_references():
    run_script(
        """
        import contextlib, gc, sys
        from interop.test_dlpack import Lender
        a, signs, nan = np.ones((4, 12), np.float32), np.ones(12, np.int8), np.full(3, np.nan)
        calls = [
            lambda: fk.fwht(a, signs=signs),
            lambda: fk.ifwhtn(a, dtype=complex),
            lambda: fk.max_with_index(a, 0),
            lambda: fk.argmax(Lender(a)),
            lambda: fk.max(a, initial=0),
            lambda: fk.tobytes(a.T, limit=5),
            lambda: fk.batch(fk.minmax, [a, a]),
            lambda: fk.fwht(a, block=5),
            lambda: fk.nanargmax(nan),
            lambda: fk.batch(fk.argmax, [Lender(a), nan], axis=1),
        ]
        def state_after(rounds):
            for call in calls:
                for _ in range(rounds):
                    with contextlib.suppress(ValueError):
                        call()
            gc.collect()
            watched = (a, signs, nan, a.dtype, np.dtype(np.intp), fk.argmax(a))
            held = list(map(sys.getrefcount, watched))
            return held, sys.getallocatedblocks(), int(open("/proc/self/statm").read().split()[1])
        state_after(1000)
        before, after = state_after(1000), state_after(100_000)
        assert after[0] == before[0], (before, after)
        assert after[1] - before[1] < 100 and after[2] - before[2] < 256, (before, after)
        """
    )


def test_ctrl_c_stops_a_batch_before_its_end():
    run_script(
        """
        import pytest, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rows = np.zeros((2**17, 256), np.float32)
        rows[:, 0] = 1
        def interrupt_once_begun():
            while rows[0, 1] == 0:
                pass
            signal.raise_signal(signal.SIGINT)
        arrays = list(rows)
        threading.Thread(target=interrupt_once_begun).start()
        with pytest.raises(KeyboardInterrupt):
            fk.batch(fk.fwht, arrays, out=arrays)
        assert rows[-1, 1] == 0 and (rows[:, 1:] == rows[:, 1:2]).all()
        """,
        FASTKERN_DEVICE="cpu",
        FASTKERN_NUM_THREADS=1,
    )


def test_batch_of_a_million_arrays_takes_little_more_than_its_results():
    arrays = [np.arange(8.0)] * 10**6
    tracemalloc.start()
    try:
        found = fk.batch(fk.argmax, arrays)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found == [7] * 10**6
    assert peak < 24 * 2**20

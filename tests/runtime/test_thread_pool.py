from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.interpreters import run_script

import fastkern as fk

LARGE = np.random.default_rng(0).standard_normal((2048, 2048), np.float32)


@pytest.mark.parametrize(
    "call",
    [
        lambda a: fk.fwht(a),
        lambda a: fk.fwht(a.ravel()),
        lambda a: fk.argmax(a),
        lambda a: fk.argmax(a, 0),
        lambda a: fk.argmax(a.reshape(-1, 2), 0),
        lambda a: fk.argmax(a.T),
        lambda a: fk.copy(a),
        lambda a: fk.ascontiguousarray(a.T),
    ],
)
def test_large_calls_use_all_threads_and_small_ones_only_the_callers(call):
    with fk.config(threads=4, device="cpu"):
        call(LARGE)
        assert fk.last_route().threads == 4
        call(LARGE[:8, :8])
        assert fk.last_route().threads == 1


def test_callers_that_find_the_pool_busy_get_right_answers():
    want = LARGE.argmax(0)

    def check(threads):
        with fk.config(threads=threads, device="cpu"):
            return all(np.array_equal(fk.argmax(LARGE, 0), want) for _ in range(20))

    with ThreadPoolExecutor(6) as callers:
        assert all(callers.map(check, range(1, 7)))


@pytest.mark.linux
def test_forked_child_can_use_the_pool_even_if_forked_during_a_call():
    run_script(
        """
        import os, signal, threading
        a = np.random.default_rng(0).standard_normal(2**22, np.float32)
        want, stop = fk.fwht(a), threading.Event()
        def keep_calling():
            while not stop.is_set():
                fk.fwht(a)
        caller = threading.Thread(target=keep_calling, daemon=True)
        for attempt in range(12):
            if attempt == 2:
                caller.start()
            child = os.fork()
            if child == 0:
                signal.alarm(60)
                right = np.array_equal(fk.fwht(a), want) and fk.last_route().threads == 3
                os._exit(0 if right and len(os.listdir("/proc/self/task")) == 3 else 1)
            assert os.waitpid(child, 0)[1] == 0
        stop.set()
        caller.join()
        """,
        FASTKERN_NUM_THREADS=3,
    )

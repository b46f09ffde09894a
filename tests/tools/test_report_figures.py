"""What the report's tables, plots and notes say about a run."""

import base64
import os
import re
import subprocess
import sys
from contextlib import suppress

import pytest
from support.reports import (
    CPU_RUN,
    GPU_RUN,
    plot_texts,
    render,
    result,
    save,
    summary_rows,
    whole_gpu_run,
)

from fastkern._cli.main import main
from fastkern._cli.report.contenders import KNOWN
from fastkern._cli.report.plots import crossover
from fastkern._cli.report.text import verdict


def shown(saved, capsys):
    capsys.readouterr()
    assert main(["report", f"--from-json={saved}"]) in (0, 1)
    return " ".join(capsys.readouterr().out.split())


def plots_of(page):
    return [base64.b64decode(data).decode() for data in re.findall(r'base64,(.*?)"', page)]


def test_summary_sets_the_largest_size_beside_numpy_the_fastest_peer_and_the_limit(tmp_path):
    times = {"simd": 2e-3, "numpy": 0.1, "cv2": 1e-3, "torch": 3e-3, "limit": 5e-4, "threads": 4e-4}
    saved = save(
        tmp_path, result(size="8x8", size_bytes=256, gpu=8e-4, resident=1e-5, **times), result()
    )
    assert summary_rows(saved, tmp_path) == [
        {
            "operation": "transpose, float32 (8x8)",
            "fastkern, 1 thread": "2.00 ms",
            "NumPy": "100 ms (win 50x)",
            "fastest peer": "OpenCV 1.00 ms (LOSS 2.0x)",
            "memory limit, 1 thread": "500 us (at 25%)",
            "fastkern, all threads": "400 us",
            "fastkern, GPU with transfers": "800 us (LOSS 2.0x)",
            "fastkern, GPU resident": "10.0 us (win 40x)",
        }
    ]
    texts = plot_texts(render(saved, tmp_path, "svg"))
    assert {"fastkern, 1 thread", "OpenCV", "100 ms (win 50x)", "1.00 ms (LOSS 2.0x)"} <= set(texts)
    assert "PyTorch" not in texts


@pytest.mark.parametrize(
    ("speedup", "text"),
    [(462.4, "win 462x"), (1.06, "win 1.1x"), (1.04, "tie"), (0.97, "tie"), (0.1, "LOSS 10x")],
)
def test_loss_is_stated_like_a_win(speedup, text):
    assert verdict(speedup) == text


def test_loss_at_a_smaller_size_is_named_below_the_summary(tmp_path, capsys):
    saved = save(tmp_path, result(cv2=5e-4), result(size="8x8", size_bytes=256))
    assert "LOSS at smaller sizes: 2.0x to OpenCV (transpose, float32, 4x4)" in shown(saved, capsys)


def test_transform_without_a_peer_stands_beside_plain_c_and_not_only_a_loop(tmp_path):
    saved = save(tmp_path, result("fwht, one float32 vector", numpy=0.4, scalar=4e-3))
    (row,) = summary_rows(saved, tmp_path)
    assert row["NumPy"] == "400 ms* (win 400x)"
    assert row["fastkern, plain C"] == "4.00 ms (win 4.0x)"
    assert "4.00 ms (win 4.0x)" in plot_texts(render(saved, tmp_path, "svg"))


@pytest.mark.parametrize("key", ["simd", "threads", "gpu", "resident", "numpy", "cv2"])
def test_wrong_result_has_no_time_and_no_speed_up_anywhere(tmp_path, capsys, key):
    times = dict.fromkeys(["gpu", "resident", "cv2"], 1e-3)
    entry = result(**times | {key: 1e-3 / 777})
    entry["timings"][key]["is_right"] = False
    saved = save(tmp_path, entry)
    page = render(saved, tmp_path, "html")
    texts = [re.sub(r'base64,.*?"', "", page), shown(saved, capsys)]
    texts += [text for plot in plots_of(page) for text in plot_texts(plot)]
    assert not re.search(r"777|1\.29 us", " ".join(texts))
    assert ("gave another result" if key in ("numpy", "cv2") else "WRONG") in texts[1]
    line_plots = [plot_texts(plot) for plot in plots_of(page)[1:]]
    assert line_plots
    assert not any(KNOWN[key].name in legend for legend in line_plots)


@pytest.mark.parametrize(("median", "is_busy"), [(2.59e-3, True), (1.2e-3, False)])
def test_large_spread_says_that_the_machine_was_busy(tmp_path, capsys, median, is_busy):
    entry = result()
    entry["timings"]["threads"]["median"] = median
    text = shown(save(tmp_path, entry), capsys)
    assert ("The machine was busy: repeats differed by up to 159%" in text) == is_busy
    assert ("busy" in text) == is_busy


def test_run_explains_only_what_ran(tmp_path, capsys):
    text = shown(save(tmp_path, result()), capsys)
    assert not re.search("GPU|resident|peer|loop", text)
    assert all(word in shown(GPU_RUN, capsys) for word in ("GPU", "resident", "peer", "loop"))


def test_read_limit_of_an_early_run_is_left_out_since_it_skipped_bytes(tmp_path, capsys):
    entry = result("argmax", **{"threads limit": 1.23e-6}) | {"limit": "read"}
    assert "1.23 us" in shown(save(tmp_path, entry), capsys)
    entry["timings"]["threads limit"]["route"] = ""
    text = shown(save(tmp_path, entry), capsys)
    assert "1.23 us" not in text
    assert "could skip bytes" in text


def test_each_contender_has_its_own_name_and_colour_in_every_plot_and_table(tmp_path):
    assert len({each.name for each in KNOWN.values()}) == len(KNOWN)
    assert len({each.colour for each in KNOWN.values()}) == len(KNOWN)
    alone, beside_others = result("a", torch=2e-3), result("b", torch=2e-3, cv2=3e-3, numkong=3e-3)
    page = render(save(tmp_path, alone, beside_others), tmp_path, "html")
    torch = KNOWN["torch"]
    assert len(plots_of(page)) == 4
    for plot in plots_of(page):
        assert torch.colour in plot
        assert {"PyTorch", "fastkern, 1 thread"} <= set(plot_texts(plot))
    assert set(re.findall(r'background:(#\w+)"></span>PyTorch', page)) == {torch.colour}


@pytest.mark.linux
@pytest.mark.parametrize("has_gpu", [False, True])
def test_terminal_shows_one_screen_unless_details_are_asked_for(has_gpu, tmp_path):
    saved = whole_gpu_run(tmp_path) if has_gpu else CPU_RUN

    def lines(*options):
        reader, writer = os.openpty()
        command = [sys.executable, "-m", "fastkern", "report", f"--from-json={saved}", *options]
        with subprocess.Popen(command, stdout=writer, env=os.environ | {"COLUMNS": "100"}):
            os.close(writer)
            text = b""
            with open(reader, "rb", buffering=0) as screen, suppress(OSError):  # EIO is the end
                while True:
                    text += screen.read(4096)
        return text.decode().splitlines()

    summary, whole = lines(), lines("--details")
    assert len(summary) <= 40
    assert max(map(len, summary)) <= 100
    assert whole[: len(summary) - 1] == summary[:-1]
    assert any(line.startswith("fastkern, default") for line in whole)


def test_crossover_is_where_the_gpu_starts_to_win_for_good():
    assert crossover([(1, 2.0), (4, 0.5), (16, 2.0), (64, 3.0)]) == pytest.approx(8)
    assert crossover([(1, 0.5), (4, 2.0), (16, 0.9)]) is None
    assert crossover([(1, 2.0), (4, 3.0)]) is None

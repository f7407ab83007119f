"""The wheel's Python module, and the exports in pandas, Polars and DuckDB. `run.sh` runs it from the installed wheel."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import pandas
import polars
import pytest
import tokpace
from llmd_benchmark_report import import_benchmark_report

SMALL = {"engine": "sim", "input_len": 32, "output_len": 8, "random_range_ratio": 0.5, "num_prompts": 40}
FIGURES = ["completed", "total_input_tokens", "output_throughput", "mean_tpot_ms", "p99_ttft_ms", "mean_itl_ms"]
QUERY = """
    select count(*), sum(input_tokens), sum(output_tokens) / max(run_duration_s), avg(tpot_ms), quantile_cont(ttft_ms, 0.99),
        sum(mean_itl_ms * (token_events - 1)) / sum(token_events - 1)
    from '{}' where ok
"""


def test_each_reader_gets_the_results_own_figures(tmp_path):
    result = tokpace.run("serve", "--", "--fault", "http-500:10%", **SMALL, request_rate=50, max_error_rate="20%")
    wanted = pytest.approx([result[key] for key in FIGURES], rel=1e-6)
    for name in ["rows.csv", "rows.parquet"]:
        tokpace.run("export", result.path, output=tmp_path / name)
        assert list(duckdb.sql(QUERY.format(tmp_path / name)).fetchall()[0]) == wanted
    frames = [pandas.read_csv(tmp_path / "rows.csv"), pandas.read_parquet(tmp_path / "rows.parquet")]
    for frame in [*frames, pandas.DataFrame(result.requests()), polars.DataFrame(result.requests())]:
        assert frame["ttft_ms"].median() == pytest.approx(result["median_ttft_ms"])
        assert list(frame["failure"]).count("http_status") == result["failed"] == 4


def test_a_study_has_its_answer_and_the_requests_of_all_its_runs():
    sweep = tokpace.run("sweep", **SMALL, max_concurrency=[8, 16], goodput={"ttft": 5000})
    assert sweep.answer == sweep["tokpace"]["sweep"]["answer"]
    assert pandas.DataFrame(sweep.requests()).groupby("run").size().tolist() == [40, 40]
    folder = sweep.path.parent
    del sweep
    assert not folder.exists()


def test_errors_are_exceptions_that_keep_what_was_measured():
    with pytest.raises(tokpace.InputError, match="num-prompts"):
        tokpace.run("serve", num_prompts="many")
    with pytest.raises(tokpace.RunError, match="no_tokens") as failed:
        tokpace.run("serve", "--", "--fault", "http-500", **SMALL)
    assert failed.value.result.verdict == "invalid"
    assert not any(row["ok"] for row in failed.value.result.requests())


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_neither_ctrl_c_nor_a_kill_leaves_an_engine_or_loses_the_run(tmp_path, ending):
    launch = f"echo $$ > engine.id; exec {tokpace.find_program()} sim --port {{port}}"
    command = [sys.executable, "-c", f"import tokpace; tokpace.run('serve', launch={launch!r}, request_rate=5)"]
    notebook = subprocess.Popen(command, cwd=tmp_path, env={"TMPDIR": str(tmp_path)}, start_new_session=True)
    wait_for(lambda: list(tmp_path.glob("*/*.partial")))
    engine = Path("/proc", (tmp_path / "engine.id").read_text().strip())
    os.killpg(notebook.pid, ending)
    assert notebook.wait(60) == -ending
    wait_for(lambda: ending == signal.SIGINT or not engine.exists())
    assert not engine.exists()
    assert len(list(tmp_path.glob("*/serve-*.json"))) == 1


def test_aiperfs_files_read_back_as_the_same_figures(tmp_path):
    result = tokpace.run("serve", **SMALL, max_concurrency=4)
    tokpace.run("export", result.path, format="aiperf", output=tmp_path)
    again = tokpace.run("report", tmp_path / "profile_export_aiperf.json")["results"][0]["result"]
    assert [again[key] for key in FIGURES] == pytest.approx([result[key] for key in FIGURES])


def test_llm_d_takes_its_report(tmp_path):
    result = tokpace.run("serve", **SMALL, request_rate=50, max_concurrency=8)
    tokpace.run("export", result.path, format="llm-d", output=tmp_path / "report.json")
    latency = import_benchmark_report(str(tmp_path / "report.json")).results.request_performance.aggregate.latency
    assert latency.time_per_output_token.p99 == pytest.approx(result["p99_tpot_ms"])

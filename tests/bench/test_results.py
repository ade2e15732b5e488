"""What the benchmark concludes from its times."""

import pytest

from bench.results import changes, report, summary
from bench.results.run import BASELINE, DIFFERS, PYTHON, TENON, Race, Result, Run, Work, load

ORT = "ONNX Runtime"


def result(row, rounds_ms, family="zoo", threads=1, **race):
    return Result(family, row, threads, Race(rounds_ms, **race), model=row.removesuffix(" x10"))


def run_of(*results):
    return Run("a CPU", {}, results=list(results))


def test_summary_is_against_each_rows_fastest_peer():
    run = run_of(
        result("a", {TENON: [2, 2, 50], ORT: [8, 8, 8], "OpenVINO": [3, 3, 3]}),
        result("b", {TENON: [4], ORT: [2], "OpenVINO": [40], BASELINE: [0.1]}),
        result("c", {TENON: [1], ORT: [100]}),
        result("d", {TENON: [1], ORT: [2.5]}, family="trees"),
        result("without a peer", {TENON: [1]}),
        result("refused", {}, absent={TENON: "it fails: no such operator"}),
    )
    text = "\n".join(report.overview(run))
    assert "| zoo | 3 | 1.50 | 0.50 (b) | 1 |" in text
    assert "| all | 4 | 2.00 | 0.50 (b) | 1 |" in text
    assert "- Tenon on refused: it fails: no such operator" in text


def test_a_peer_in_python_is_held_against_tenon_in_python():
    race = Race({TENON: [1], PYTHON: [4], "lleaves": [2], ORT: [1.5]}, {}, [PYTHON, "lleaves"])
    assert race.speedup() == 0.5
    assert race.ratio(PYTHON).of_medians == 4


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        ([102, 103, 102.5, 102, 102], "level"),
        ([105, 104, 106, 105, 104], "slower"),
        ([105, 104, 106, 105, 900], "slower"),
        ([95, 96, 94, 95, 96], "faster"),
        ([90, 120, 95, 110, 108], "slower, in the noise"),
        ([200], "slower, in the noise"),
    ],
)
def test_verdicts(after, verdict):
    assert changes.Change("row", 1, [100, 99, 101, 100, 100.5], after).verdict == verdict


def test_comparison_pairs_rows_and_threads_and_shows_the_machines_drift():
    saved = run_of(
        result("a", {TENON: [10] * 5, ORT: [20] * 5}),
        result("a", {TENON: [5] * 5}, threads=2),
        result("gone", {TENON: [1] * 5}),
    )
    run = run_of(result("a", {TENON: [12] * 5, ORT: [22] * 5}), result("new", {TENON: [1] * 5}))
    text = "\n".join(report.overview(run, saved))
    assert "Rows: 1 slower." in text
    assert "| a | 1 | 10.0 (10.0-10.0) | 12.0 (12.0-12.0) | +20.0% | +10.0% | slower |" in text


def test_a_baseline_that_is_slower_makes_tenon_faster():
    (change,) = changes.since_baseline(run_of(result("a", {TENON: [1] * 5, BASELINE: [2] * 5})))
    assert (change.ratio, change.verdict) == (0.5, "faster")


def test_only_tenons_own_failures_and_disagreements_are_faults():
    absent = {ORT: DIFFERS, "OpenVINO": DIFFERS, BASELINE: "it fails", PYTHON: "it fails"}
    faults = summary.absences(run_of(result("a", {TENON: [1]}, absent=absent)), faults=True)
    assert faults == [f"{ORT} on a: {DIFFERS}", f"{PYTHON} on a: it fails"]


def test_cliffs():
    times = {"linear": 1, "linear x10": 10, "quadratic": 1000, "quadratic x10": 100_000}
    (found,) = summary.cliffs([result(row, {TENON: [ms]}) for row, ms in times.items()])
    assert found.startswith("quadratic x10 takes 100 times")


def test_saved_runs_load_whole_and_the_last_row_counts(tmp_path):
    bound = Result("zoo", "a", 1, Race({TENON: [8]}), "a", Work(4e8, 10**6, 0, 0), bandwidth=1e9)
    first, second = run_of(bound, result("b", {TENON: [1]})), run_of(result("b", {TENON: [2]}))
    first.peak_gflops[1] = 100
    paths = tmp_path / "first.json", tmp_path / "second.json"
    first.save(paths[0])
    second.save(paths[1])
    assert load(paths[0]) == first
    both = load(*paths)
    assert both.results == [bound, *second.results]
    assert "| a | 8.00 | 4.00 | 50% |" in "\n".join(report.details(both))

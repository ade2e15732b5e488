"""A short campaign, and the generated models held against ONNX's own checker and evaluator."""

import json

from tests.check.cross_check import cross_check


def test_a_short_campaign_is_clean(tenon):
    result = json.loads(tenon.call("fuzz", "--seed", 1, "--count", 120, "--json").stdout)
    assert result["models"] == 120
    assert result["agree"] >= 110


def test_a_seed_gives_one_model(tenon):
    tenon.call("fuzz", "--generate", "--seed", 5, "--count", 3, "-o", "first")
    tenon.call("fuzz", "--generate", "--seed", 7, "--count", 1, "-o", "second")
    first, second = (tenon.folder / name / "seed_7/model.onnx" for name in ("first", "second"))
    assert first.read_bytes() == second.read_bytes()


def test_generated_models_are_valid_and_the_evaluators_agree(tenon):
    tenon.call("fuzz", "--generate", "--count", 100, "-o", ".")
    outcomes = [cross_check(folder) for folder in sorted(tenon.folder.glob("seed_*"))]
    assert [outcome for outcome in outcomes if outcome.kind in ("invalid", "differs")] == []
    assert sum(outcome.kind == "agrees" for outcome in outcomes) >= 80


def test_findings_are_grouped(tenon):
    words = "--count", 3, "--transform", "false {in} {out}", "-o", "found", "--json"
    (group,) = json.loads(tenon.call("fuzz", *words, status=1).stdout)["groups"]
    assert (group["culprit"], group["models"]) == ("transformed fails: it ended with status 1", 3)
    assert (tenon.folder / group["folder"] / "test_data_set_0").is_dir()

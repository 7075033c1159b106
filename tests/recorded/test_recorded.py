"""One `compare` gives every method the outputs that were recorded when it ran alone."""

import json

import pytest

import unskew
from tests.recorded import record
from tests.scenes import scans
from unskew.comparison.outcome import DECISION
from unskew.comparison.scoring import ScoredLabel

RECORDED = json.loads(record.OUTPUTS.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return scans(tmp_path_factory.mktemp("recorded"), record.SIZES)


@pytest.mark.parametrize("mode", record.MODES)
def test_every_method_gives_its_recorded_settings_and_predictions(mode, table, tmp_path, monkeypatch):
    outputs, score = {}, ScoredLabel.of

    def keep_outputs(*arguments):
        scored = score(*arguments)
        outputs.update(scored.test_outputs)
        return scored

    monkeypatch.setattr(ScoredLabel, "of", keep_outputs)
    options, methods = record.MODES[mode]
    run = unskew.compare(table, methods=methods, out=tmp_path, **record.COMMON, **record.AS_IN_THE_PAPERS, **options)
    for name in methods:
        recorded, result = RECORDED[f"{mode}/{name}"], run.methods[name]
        probabilities = outputs[name][DECISION].softmax(dim=1)[:, 1].tolist()
        settings = result.settings.model_dump(exclude_none=True, exclude={"threshold"})  # it is a calibrated risk
        assert settings == pytest.approx(recorded["settings"], abs=1e-3), name
        assert (result.selected_on, result.validation_score) == (recorded["selected_on"], recorded["validation_score"])
        # Under an L1 penalty, rounding moves the solver's last step: AVX2 and AVX-512 differ by 0.004.
        tolerance = 1e-2 if name.endswith("dfr") else 2e-3
        assert probabilities == pytest.approx(recorded["probabilities"], abs=tolerance), name


def test_pretraining_gives_its_recorded_losses_and_speeds(table, tmp_path):
    outputs = record.pretrained(table, tmp_path)
    for name, tolerance in {"loss": 1e-3, "speeds": 1e-2, "probabilities": 1e-2}.items():
        assert outputs[name] == pytest.approx(RECORDED["pretrain"][name], rel=tolerance), name

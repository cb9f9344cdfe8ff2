"""Presets, sweeps and their summaries, as a user runs them."""

import csv
import statistics

import pytest
import yaml
from helpers import refusal
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from tfpnp.agents import validation
from tfpnp.commands import evaluate, train
from tfpnp.evaluation import comparison
from tfpnp.evaluation.baselines import BASELINES


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(comparison, "write_report", lambda *_: None)
    monkeypatch.setattr(validation.SummaryWriter, "add_figure", lambda *_, **__: None)


def test_presets_set_what_they_promise(call, capsys):
    def settings(preset):
        call(evaluate, f"preset={preset}", "--cfg", "job")
        return yaml.safe_load(capsys.readouterr().out)

    full, masks, snr = map(settings, ("full", "dgec_masks", "dgec_snr"))
    assert (set(full["baselines"]), full["diagnostics"]) == ({*BASELINES, "classical"}, True)
    assert (masks["solver"], masks["data"]["snr"], masks["data"]["coils"]) == ("dgec", 40, [8])
    assert (masks["sweep"]["masks"], masks["sweep"]["accelerations"]) == (["points", "lines"], [4, 8])
    assert (snr["solver"], snr["sweep"]["masks"], snr["sweep"]["snrs"]) == ("dgec", ["points"], [10, 25, 40])
    assert "pds:tuned_constant" in snr["baselines"]


def test_seeds_are_summed_up_logged_and_compared_with_the_shipped_policy(call, tiny, tmp_path, capsys):
    call(train, "-m", *tiny, "seed=0,1", "hydra.sweep.dir=seeds")
    runs = [EventAccumulator(str(tmp_path / "seeds" / job)).Reload() for job in "01"]
    best = [max(event.value for event in run.Scalars("validation/score")) for run in runs]
    summary = f"{statistics.mean(best):.2f} ± {statistics.stdev(best):.2f}"
    assert summary in capsys.readouterr().out
    assert f"| 2 seeds |  | {summary} |" in (tmp_path / "seeds/summary.md").read_text(encoding="utf-8")

    logged = parse_session_start_info_plugin_data(runs[1].PluginTagToContent("hparams")["_hparams_/session_start_info"])
    assert (logged.hparams["seed"].number_value, logged.hparams["agent.width"].number_value) == (1, 8)
    for baseline in ("untuned_constant", "dpir"):
        line = EventAccumulator(str(tmp_path / f"seeds/0/validation_psnr_{baseline}")).Reload()
        first, last = line.Scalars("validation/psnr")
        assert (first.step, last.step, first.value) == (0, 2, last.value)

    call(evaluate, "policy=[seeds,shipped]", "baselines=[dpir]", "data.size=16", "cases=2", "hydra.run.dir=both")
    rows = csv.DictReader((tmp_path / "both/results.csv").read_text().splitlines())
    assert {row["method"] for row in rows} == {"dpir", "dpir (shipped)", "seed=0", "seed=1", "shipped"}
    assert any(line.split()[:2] == ["trained", "2"] for line in capsys.readouterr().out.splitlines())


def test_a_sweep_of_evaluations_is_summed_up_even_if_a_job_fails(call, tmp_path):
    quick = ["modality=inpaint", "denoiser=wavelet", "baselines=[zero_filled]", "data.size=16", "cases=1"]
    swept = ["solver=magic,hqs", "sweep.conditions.missing=[0.2,0.7]"]
    assert "unknown solver" in refusal(call, evaluate, "-m", *quick, *swept, "hydra.sweep.dir=sweep")
    rows = list(csv.DictReader((tmp_path / "sweep/1/results.csv").read_text().splitlines()))
    assert (tmp_path / "sweep/summary.md").read_text(encoding="utf-8").splitlines()[4:] == [
        "| 0 (failed) | solver=magic |  |  |",
        *(f"| 1 | solver=hqs, missing {r['missing']}, zero_filled | {float(r['psnr']):.2f} | 0.00 |" for r in rows),
    ]
    assert len(rows) == 2

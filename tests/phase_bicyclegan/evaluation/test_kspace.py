import csv

import nibabel as nib
import numpy as np
import pytest
import torch
from helpers import command_line, voxels

import mrsynth
from mrsynth.evaluation.fidelity import describe, singular_values
from phase_bicyclegan.scripts.evaluation import teaching, varnet


@pytest.fixture(scope="module")
def scans(whole_head):
    """Two people's k-space, of eight slices each, with enough air to show its noise."""
    settings = {"coils": 3, "matrix": [56, 48], "sequence": "spin-echo", "snr": 30}
    slabs = (whole_head[name].slicer[:, :, 34:50:2] for name in ("t1", "t2"))
    padded = (nib.Nifti1Image(np.pad(voxels(slab), [(16, 16), (16, 16), (0, 0)]), slab.affine) for slab in slabs)
    made = (mrsynth.simulate_kspace(slab, 1, **settings) for slab in padded)
    return [acquisition.kspace for (acquisition,) in made]


def test_one_slice_is_compared_and_its_reuse_for_training_is_said(scans, tmp_path):
    np.save(tmp_path / "=<b>.npy", scans[0][3].numpy())
    result = command_line("evaluate", "kspace", "=<b>.npy", "--out=.", "--minutes=0.002", "--seeds=1", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "leaked" not in result.stderr
    assert "learnt from the tested magnitudes" in result.stdout
    page = (tmp_path / "report.html").read_text()
    assert ("=&lt;b&gt;.npy" in page, "=<b>" in page, page.count("<img")) == (True, False, 19)
    measured, synthetic, ratios = csv.DictReader((tmp_path / "scores.csv").read_text().splitlines())
    assert (measured["scan"], synthetic["coils"]) == ("'=<b>.npy", "3")
    assert float(ratios["floor"]) == pytest.approx(float(synthetic["floor"]) / float(measured["floor"]))
    assert float(ratios["floor"]) == pytest.approx(1, abs=0.25)
    with pytest.raises(mrsynth.MrsynthError, match="--overwrite"):
        mrsynth.evaluate_kspace(tmp_path / "=<b>.npy", tmp_path)


def test_with_enough_scans_measured_kspace_teaches_too(scans, tmp_path):
    for number, kspace in enumerate(scans):
        np.save(tmp_path / f"{number}.npy", kspace.numpy())
    result = mrsynth.evaluate_kspace(tmp_path, tmp_path, steps=2, seeds=2)
    assert ({row["scan"] for row in result["scores"]}, result["varnet_magnitudes"]) == ({"0.npy"}, "held out")
    psnr = {}
    for row in csv.DictReader((tmp_path / "varnet.csv").read_text().splitlines()):
        psnr.setdefault(row["trained_on"], []).append(float(row["psnr"]))
    leads = np.subtract(psnr["measured k-space"], psnr["zero phase"])
    assert leads.all()
    assert (result["varnet"][-1]["lead"], result["varnet"][-1]["lead_sd"]) == pytest.approx(
        (leads.mean(), leads.std(ddof=1))
    )


@pytest.mark.parametrize(
    ("synthetic", "said"),
    [([26, 26.2], "ahead of"), ([24, 24.2], "behind"), ([24.5, 26], "level with"), ([26], "One seed")],
)
def test_the_verdict_weighs_the_lead_against_its_spread_and_against_zero_filling(synthetic, said):
    def verdict(zero_filled):
        scores = [(teaching.UNTRAINED, None, zero_filled)]
        for seed, psnr in enumerate(synthetic):
            scores += [(teaching.SYNTHETIC, seed, psnr), (teaching.ZERO, seed, 25)]
        rows = [{"trained_on": name, "seed": seed, "psnr": psnr, "ssim": 0, "nmse": 0} for name, seed, psnr in scores]
        return teaching.verdict(teaching.summarise(rows))

    assert said in verdict(20)
    assert "Train for longer" in verdict(30)


def test_the_varnet_learns_and_never_sees_the_missing_lines(scans):
    network = varnet.train(lambda step: varnet.undersampled(scans[0][step % 8], 3, step), 40, 0, torch.device("cpu"))
    tests = [varnet.undersampled(kspace, 3, "test") for kspace in scans[0][:3]]
    assert varnet.score(network, tests)["psnr"] > varnet.score(None, tests)["psnr"] + 0.5
    kspace, mask = tests[0]
    torch.testing.assert_close(
        network(varnet.Example(1e-6 * kspace * mask, mask)) * 1e6, network(tests[0]), atol=0.1, rtol=1e-3
    )


def test_singular_values_agree_with_numpy(scans):
    expected = np.linalg.svd(scans[0][0].flatten(1).numpy(), compute_uv=False)
    np.testing.assert_allclose(singular_values(scans[0][0]), expected / expected[0], atol=1e-4)


@pytest.mark.realdata
def test_default_kspace_is_like_measured_kspace_by_the_independent_scorer(real_data, score, tmp_path):
    ratios = []
    for measured in sorted(real_data.glob("brain_kspace/*/*.npy")):
        paths = mrsynth.simulate_kspace(str(measured).replace("kspace.npy", "rss.nii.gz"), 8, out=tmp_path)
        theirs = score("score_kspace.py", measured, *paths)
        ours = describe(torch.from_numpy(np.load(measured)))
        assert [ours[name] for name in theirs] == pytest.approx([pair[0] for pair in theirs.values()], abs=1e-4)
        ratios.append([synthetic / true for true, synthetic in theirs.values()])
    assert len(ratios) == 3
    assert (np.abs(np.log(ratios).mean(0)) < np.log([1.5, 1.2, 1.6])).all()

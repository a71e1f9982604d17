"""Each loss against its equation, written as plain loops."""

import math
from typing import get_args

import pytest
import torch
import torch.nn.functional as F
from monai.losses import ContrastiveLoss

from contrastive_synthesis.scripts.networks import MatchingHead, TargetEncoder
from contrastive_synthesis.scripts.settings import Matching
from contrastive_synthesis.scripts.training import losses


def features(images=6):
    return F.normalize(torch.randn(images, 2, 8), dim=-1)


def distance(first, second):
    return sum((a - b) ** 2 for a, b in zip(first.flatten().tolist(), second.flatten().tolist(), strict=True)) / 2


@pytest.mark.parametrize("temperature", [0.01, 0.1, 1.0])
def test_nt_xent_is_equations_1_and_2(temperature):
    pairs = features()
    z = {(image, view): pairs[image, view] for image in range(6) for view in range(2)}
    total = 0
    for image, view in z:
        score = {k: math.exp(float(z[image, view] @ z[k]) / temperature) for k in z if k != (image, view)}
        total -= math.log(score[image, 1 - view] / sum(score.values()))
    assert losses.nt_xent(pairs, temperature).item() == pytest.approx(total / 12, rel=1e-5)


def test_nt_xent_agrees_with_monai():
    pairs = features()
    torch.testing.assert_close(losses.nt_xent(pairs, 0.5), ContrastiveLoss(0.5)(pairs[:, 0], pairs[:, 1]))


@pytest.mark.parametrize(
    ("name", "penalty"), [("l2", lambda e: e**2), ("smooth_l1", lambda e: e**2 / 2 if abs(e) < 1 else abs(e) - 0.5)]
)
def test_reconstruction_is_equation_4_on_the_wanted_contrasts(name, penalty):
    made, acquired = torch.randn(2, 2, 3, 4, 5)
    wanted = torch.tensor([[True, False, True], [False, True, False]])
    total = 0
    for patch, contrasts in enumerate([[0, 2], [1]]):
        errors = (made - acquired)[patch, contrasts].flatten().tolist()
        total += sum(map(penalty, errors)) / len(errors)
    assert losses.reconstruction(made, acquired, wanted, name).item() == pytest.approx(total / 2)


@pytest.mark.parametrize("matching", get_args(Matching))
def test_triplet_is_equations_5_to_7(matching):
    f, g = features(), features()
    directions = {"none": [], "single": [(f, g)]}.get(matching, [(f, g), (g, f)])
    total = 0
    for own, other in directions:
        for i, anchor in enumerate(own):
            if matching == "printed":
                positive = max(distance(anchor, candidate) for candidate in own)
                negative = min(distance(anchor, candidate) for candidate in other)
            else:
                positive = distance(anchor, other[i])
                negative = min(distance(anchor, candidate) for k, candidate in enumerate(other) if k != i)
            total += max(0, 0.2 + positive - negative)
    assert losses.triplet(f, g, matching, 0.2).item() == pytest.approx(total / 6, rel=1e-5)


@pytest.mark.parametrize(("matching", "together"), [("single", True), ("double", True), ("printed", False)])
def test_matching_brings_partners_together_but_not_as_printed(matching, together):
    source, target = features(24).requires_grad_(), features(24)
    before = losses.distances(source, target).diagonal().mean()
    optimizer = torch.optim.Adam([source], 0.03)
    for _ in range(300):
        optimizer.zero_grad()
        losses.triplet(F.normalize(source, dim=-1), target, matching, 0.2).backward()
        optimizer.step()
    after = losses.distances(F.normalize(source, dim=-1), target)
    found = (after.argmin(1) == torch.arange(24)).float().mean()
    assert (after.diagonal().mean() < 0.7 * before) == together
    assert found == 1 if together else found < 0.2


@pytest.mark.parametrize("size", [16, 40, 96])
def test_detail_weighs_shading_less_but_never_not_at_all_and_leaves_ct_alone(size):
    acquired, wanted = 1 + torch.rand(2, 1, size, size), torch.ones(2, 1)

    def share(error, is_mr=True):
        loss = losses.reconstruction(acquired + error, acquired, wanted, "detail", is_mr)
        return loss / losses.reconstruction(acquired + error, acquired, wanted, "smooth_l1")

    assert losses.reconstruction(acquired, acquired, wanted, "detail") == 0
    assert 0.01 < share(0.1) < 0.03
    assert share(0.1 * torch.randn_like(acquired)) == pytest.approx(1, abs=0.03)
    assert share(0.1, is_mr=False) == 1


@pytest.mark.parametrize("grid", [1, 3])
def test_each_position_of_a_patch_is_embedded_from_its_own_features(grid):
    head, features = MatchingHead(5, 4, 8, grid), torch.randn(2, 5, 6, 6)
    changed = features.clone()
    changed[1, :, :2, 2:4] += 1
    moved = (head(changed) != head(features)).flatten(2).any(2)
    assert moved.nonzero().tolist() == [[1, grid // 2]]
    assert TargetEncoder(8, grid)(torch.rand(2, 1, 96, 96)).shape == head(features)[:, :, 0].shape

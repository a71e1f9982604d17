import pytest
import torch

from mrsynth.training.muon import Muon, orthogonalize


@pytest.mark.parametrize(("is_reduced", "tolerance"), [(False, 1e-4), (True, 0.03)])
@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_orthogonalizing_keeps_the_singular_vectors_and_evens_the_values(shape, is_reduced, tolerance):
    matrix = torch.randn(shape)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    with torch.autocast("cpu", torch.bfloat16, enabled=is_reduced):
        (result,) = orthogonalize([matrix])
    core = left.T @ result @ right.T
    torch.testing.assert_close(core, core.diagonal().diag(), atol=tolerance, rtol=0)
    assert 0.6 < core.diagonal().min() < core.diagonal().max() < 1.25


def test_a_kernel_moves_as_torchs_muon_moves_its_matrix():
    kernel, matrix = torch.nn.Parameter(torch.ones(6, 4, 3, 3)), torch.nn.Parameter(torch.ones(6, 36))
    ours = Muon([kernel], lr=0.1, weight_decay=0.05)
    theirs = torch.optim.Muon([matrix], lr=0.1, weight_decay=0.05, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        kernel.grad = torch.randn_like(kernel)
        matrix.grad = kernel.grad.flatten(1).clone()
        ours.step()
        theirs.step()
    torch.testing.assert_close(kernel.flatten(1), matrix, atol=5e-3, rtol=0)


def test_matrices_that_go_through_together_come_out_as_they_would_alone():
    matrices = [
        scale * torch.randn(shape) for scale, shape in ((1, (8, 40)), (50, (8, 16)), (0.1, (24, 8)), (1, (4, 9)))
    ]
    for together, matrix in zip(orthogonalize(matrices), matrices, strict=True):
        torch.testing.assert_close(together, orthogonalize([matrix])[0], atol=1e-4, rtol=0)

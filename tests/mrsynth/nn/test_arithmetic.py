import torch

from mrsynth.nn.arithmetic import root


def test_a_root_is_the_plain_one_and_has_a_finite_gradient_at_zero():
    squares = torch.tensor([-1, 0, 1e-12, 0.25, 9e6], requires_grad=True)
    roots = root(squares)
    torch.testing.assert_close(roots, torch.tensor([0, 0, 1e-6, 0.5, 3e3]), rtol=1e-6, atol=1e-12)
    roots.sum().backward()
    assert squares.grad[[0, 1, 3]].tolist() == [0, 0, 1]

import torch
from scipy.ndimage import gaussian_filter1d

from phase_bicyclegan.scripts.sampling import SMOOTHING, joined


def test_slices_lose_their_own_offsets_and_are_smoothed_without_the_empty_ones():
    field, magnitude = torch.randn(12, 6, 7, generator=torch.Generator().manual_seed(0)), torch.ones(12, 6, 7)
    field -= field.mean((1, 2), keepdim=True)
    field[9:], magnitude[9:] = 0, 0
    is_drawn = magnitude[:, :1, :1].numpy()
    sums, counts = (gaussian_filter1d(values, SMOOTHING / 1.5, axis=0) for values in (field.numpy(), is_drawn))
    made = joined(field + torch.arange(12.0)[:, None, None] ** 2, magnitude, thickness=1.5)
    torch.testing.assert_close(made[:9], torch.from_numpy(sums / counts)[:9], rtol=0, atol=1e-4)

"""Curves and sample pictures for TensorBoard."""

from pathlib import Path

from tensorboardX import SummaryWriter
from torch import Tensor

EXAMPLES = 4


class Board:
    """Writes nothing until the first figures arrive, which hide any later ones of an earlier attempt."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.writer: SummaryWriter | None = None

    def add(self, step: int, stage: str, metrics: dict[str, float], pictures: Tensor | None) -> None:
        """`pictures` is (examples, views, height, width), with its first row at the bottom."""
        self.writer = self.writer or SummaryWriter(str(self.folder.absolute()), purge_step=step)
        for name, value in metrics.items():
            self.writer.add_scalar(f"{stage}/{name}".replace(" ", "_"), value, step)
        if pictures is not None:
            sheet = pictures[:EXAMPLES].float().flip(2).transpose(1, 2).flatten(2).flatten(0, 1)
            self.writer.add_image("samples", sheet.nan_to_num().clamp(0, 1).cpu().numpy(), step, dataformats="HW")
        self.writer.flush()

    def close(self) -> None:
        if self.writer:
            self.writer.close()

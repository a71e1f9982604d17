"""Patches, augmentation, losses and the paper's two stages."""

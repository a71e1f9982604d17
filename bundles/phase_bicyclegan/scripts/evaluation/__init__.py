"""Synthetic phase and k-space against measured ones."""

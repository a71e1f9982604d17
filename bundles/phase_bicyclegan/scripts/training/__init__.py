"""Slices of measured phase, and BicycleGAN's two cycles."""

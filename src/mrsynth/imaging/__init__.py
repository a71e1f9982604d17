"""Geometry, intensity, registration, the brain finder and the physics of phase."""

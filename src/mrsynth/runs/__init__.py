"""A model's folder: its settings, weights and code, and how it is migrated, packed and exported."""

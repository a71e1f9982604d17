"""MONAI Label: starting its server, and answering what it asks of a bundle."""

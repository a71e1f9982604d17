"""What MONAI's bundle commands and MONAI Label ask of a bundle."""

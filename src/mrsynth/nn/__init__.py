"""What the networks share: the U-Net, devices and batch sizes."""

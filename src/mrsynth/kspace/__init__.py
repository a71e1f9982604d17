"""Multi-coil k-space. Images are (..., readout, phase encoding), and coils come just before those axes."""

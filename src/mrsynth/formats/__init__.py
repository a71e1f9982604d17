"""File formats. Each opens as a nibabel image whose voxels are read when they are asked for."""

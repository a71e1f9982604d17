"""Reading and writing volumes, in NIfTI, DICOM and ITK's formats. Each file appears whole or not at all."""

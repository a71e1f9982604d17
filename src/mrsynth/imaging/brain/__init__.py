"""A small network that finds the brain in an MR head of any contrast, and tells which contrast it is."""

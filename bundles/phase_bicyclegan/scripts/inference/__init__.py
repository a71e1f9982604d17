"""From a magnitude to phases, to files of k-space, or to a data set."""

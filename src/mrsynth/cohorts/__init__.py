"""From a folder or a datalist to subjects, their splits, and their checked and aligned scans."""

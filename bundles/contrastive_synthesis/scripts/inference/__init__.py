"""From a subject's scans to its missing contrasts."""

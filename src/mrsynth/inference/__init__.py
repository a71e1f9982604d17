"""Jobs, and running them over a cohort."""

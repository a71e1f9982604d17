"""What training needs in both bundles: a schedule, an engine, a store of scans and the run's folder."""

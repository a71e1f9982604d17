"""Metrics, statistics, and the pages and tables that report them."""

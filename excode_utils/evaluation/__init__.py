"""Metrics for classifiers and for attributions."""

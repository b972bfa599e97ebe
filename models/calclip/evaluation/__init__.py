"""Measuring a model on labelled images, and the report."""

"""Measuring a model on labelled images, comparing two, and the report."""

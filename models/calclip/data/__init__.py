"""Labelled images on disk: folders and label files."""

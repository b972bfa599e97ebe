"""Classify files and folders without a server."""

"""Bytes to pixels, and seeded views of them. Nothing here imports torch."""

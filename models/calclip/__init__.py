"""CLIP image classification whose confidence can be trusted."""

"""A query, the classifier that answers it, and its predictions."""

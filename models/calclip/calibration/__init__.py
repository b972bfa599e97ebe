"""From logits to confidence that can be trusted, and the measures of that."""

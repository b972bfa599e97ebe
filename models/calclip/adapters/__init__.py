"""An adapter's card, its folder, and its training."""

"""An adapter's card, its folder and versions, and its training."""

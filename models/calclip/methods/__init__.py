"""How an adapter learns: a file for each method, and the recipe, losses and descent that they share."""

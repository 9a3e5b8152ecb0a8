"""How rows get from one model to the next."""

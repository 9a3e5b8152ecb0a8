"""What a model or a test does, written once for all databases."""

"""What we store about each model, in the schema `_teal`."""

"""What a model reads, and what is worth knowing of its build."""

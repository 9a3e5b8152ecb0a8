"""Runs a model's SQL on given rows, away from all that is stored."""

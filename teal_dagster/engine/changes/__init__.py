"""Tells whether a model or a test is up to date with its code and with all that it reads."""

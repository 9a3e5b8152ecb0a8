"""Compares two relations inside one database."""

"""One module for each database, behind the classes in `base` and `session`."""

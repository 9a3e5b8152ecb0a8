"""The files that `init` and `gen` write into a project."""

"""One function behind each command that is no run."""

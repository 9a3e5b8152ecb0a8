"""Each module here is a suite: a one-line docstring, `add_arguments(parser)` and `main(args)`."""

"""The mapping of a project to Dagster."""

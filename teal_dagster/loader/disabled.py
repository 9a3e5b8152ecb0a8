"""What follows from `enabled: false`."""

from __future__ import annotations

from collections.abc import Mapping

from teal_dagster.loader.assets import TestFile
from teal_dagster.project.model import Model
from teal_dagster.project.profiles import ModelProfile


def still_needed(
    tests: Mapping[str, TestFile], models: Mapping[str, Model], disabled: Mapping[str, ModelProfile]
) -> dict[str, TestFile]:
    """Leave out the tests that only disabled models list, or that nothing lists and that read only such models."""
    listed = {listing.name for model in models.values() for listing in model.profile.tests}
    theirs = {listing.name for profile in disabled.values() for listing in profile.tests}
    theirs |= {
        name for name, test in tests.items() if test.template.refs and test.template.refs.keys() <= disabled.keys()
    }
    return {name: test for name, test in tests.items() if name in listed or name not in theirs}


def is_disabled(name: str, profile: ModelProfile) -> str:
    return f"The model '{name}' is disabled, at {profile.at('enabled')}. Enable it, or do without it here."

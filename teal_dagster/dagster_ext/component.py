"""A Teal project as a Dagster component, for `defs.yaml`."""

# No postponed annotations here: Dagster reads the fields' types.
import dagster as dg
from pydantic import Field

from teal_dagster.dagster_ext.definitions import teal_definitions
from teal_dagster.dagster_ext.translator import TealTranslator
from teal_dagster.loader.load import DEFAULT_CONFIG, load_project


class TealProjectComponent(dg.Component, dg.Model, dg.Resolvable, TealTranslator):
    """Loads a Teal project. To translate it, subclass this and override `get_asset_spec`."""

    project: str = Field(description="The project's folder, relative to this file.")
    config_file: str = Field(default=DEFAULT_CONFIG, description="The connections, in the project's folder.")
    key_prefix: str | None = Field(default=None, description="Goes before each asset key; '/' separates parts.")

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        project = load_project(context.path / self.project, config_file=self.config_file)
        return teal_definitions(project, translator=self, key_prefix=self.key_prefix)

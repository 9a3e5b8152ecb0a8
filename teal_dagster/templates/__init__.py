"""SQL templates: sandboxed Jinja2 that also reads Teal's spellings, and escapes values by their SQL context."""

from teal_dagster.templates.state import Values
from teal_dagster.templates.template import Rendered, Template, Templates

__all__ = ["Rendered", "Template", "Templates", "Values"]

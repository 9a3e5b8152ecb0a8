"""Files as people save and type them give the clean file's result, or a message that names the cause."""

import pytest

from teal_dagster.errors import TealError
from teal_dagster.loader.files import MAX_FILE_MB
from teal_dagster.loader.load import load_project

CONFIG, PROFILE, SQL = "config.yaml", "profile.yaml", "assets/models/s/a.sql"
CLEAN = {
    CONFIG: """\
connections:
  - name: default
    type: postgres
    config:
      host: 127.0.0.1
      port: 5433
      database: café
      user: teal
""",
    PROFILE: """\
name: shop
models:
  stages:
    - name: s
      models:
        - name: a
          description: Café
          persist_inputs: true
          tags: [daily]
""",
    SQL: """\
{{ define "profile.yaml" }}
materialization: view
primary_key_fields:
{{ end }}
-- A comment ends with its line.
select 'é' as x
""",
}


@pytest.fixture
def load(duck):
    def load(file, content):
        for name, text in (CLEAN | {file: content}).items():
            duck.write(name, text)
        project = load_project(duck.root)
        config, profile = project.connections["default"].config, project.models["s.a"].profile
        assert (config.setting("database"), config.number("port", 0)) == ("café", 5433)
        assert (profile.description, profile.persist_inputs, profile.tags) == ("Café", True, ("daily",))
        assert (profile.materialization, profile.primary_key_fields, project.warnings) == ("view", (), ())
        lines = [line.strip() for line in duck.cli("compile", "s.a").split("\n") if line.strip()]
        assert lines == ["-- A comment ends with its line.", "select 'é' as x"]

    return load


SAVED = {
    "clean": lambda text: text,
    "mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "mixed": lambda text: text.replace("\n", "\r\n", 2),
    "no last line end": str.rstrip,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "trailing blanks": lambda text: text.replace("\n", " \t\n"),
}


@pytest.mark.parametrize("file", CLEAN)
@pytest.mark.parametrize("way", SAVED)
def test_saved_another_way(load, file, way):
    load(file, SAVED[way](CLEAN[file]))


@pytest.mark.parametrize("file", CLEAN)
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-32"])
def test_another_encoding_is_named(load, file, encoding):
    with pytest.raises(TealError, match=rf"{file}:\d+: .* Save the file as UTF-8"):
        load(file, CLEAN[file].encode(encoding))


@pytest.mark.parametrize(
    ("file", "clean", "typed"),
    [
        (CONFIG, "5433", '"5433"'),
        (CONFIG, "5433", "' 5433 '"),
        (CONFIG, "port: ", "port:\t"),
        (CONFIG, "postgres", "Postgres"),
        (CONFIG, "user: teal", "user: teal\n      user: teal"),
        (CONFIG, "user: teal", "user: teal\n      init_sql: []"),
        (PROFILE, "true", "TRUE"),
        (PROFILE, "true", '"yes"'),
        (PROFILE, "[daily]", "daily"),
        (PROFILE, "[daily]", "[daily]\n          tests:\n          indexes: []"),
        (PROFILE, "[daily]", "[daily]\n    - name: later\n      models: []"),
        (SQL, "view", "VIEW"),
        (SQL, "fields:", "fields: []"),
    ],
)
def test_typed_another_way(load, file, clean, typed):
    load(file, CLEAN[file].replace(clean, typed))


@pytest.mark.parametrize(
    ("file", "clean", "typed", "message"),
    [
        (CONFIG, "5433", "default", ":6: 'port' must be a whole number"),
        (CONFIG, "host", "Host", ":5: Unknown key 'Host'. Did you mean 'host'?"),
        (CONFIG, "      port", "\tport", ":6: .* Indent with spaces, not tabs"),
        (CONFIG, "type: ", "type:\xa0", ":3: .* no-break space"),
        (PROFILE, "name: shop", "name:\xa0shop", ":1: .* no-break space"),
        (PROFILE, "name: shop", "name: shop\nname: other", ":2: The key 'name' is repeated from line 1"),
        (PROFILE, "name: s\n", "name: S\n", ":4: .* Did you mean 's'?"),
        (PROFILE, "name: a", "name: A", ":6: .* Did you mean 'a'?"),
        (PROFILE, "Café", "Note: this", ":7: .* quote text that holds ': '"),
        (SQL, "view", "view\nmaterialization: table", ":3: The key 'materialization' is repeated from line 2"),
        (SQL, "primary", "\tprimary", ":3: .* Indent with spaces, not tabs"),
    ],
)
def test_a_slip_is_named(load, file, clean, typed, message):
    with pytest.raises(TealError, match=file + message):
        load(file, CLEAN[file].replace(clean, typed))


@pytest.mark.parametrize("file", CLEAN)
def test_the_size_limit(load, file):
    with pytest.raises(TealError, match=f"{file}: The file is over the limit of {MAX_FILE_MB} MB"):
        load(file, CLEAN[file] + " " * (MAX_FILE_MB << 20))

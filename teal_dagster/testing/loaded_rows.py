"""The shared tests of seeds and Python models."""

from __future__ import annotations

from typing import Any

from teal_dagster.testing.bench import Bench, ref


class LoadedRowsTests:
    def test_a_seed_keeps_its_values_and_takes_declared_types(self, project: Bench) -> None:
        text = "\ufeffid;zip;price;opened;code;rate\r\n1;01067;0.10;2024-03-01;7;1.5\r\n2;80331;19.99;;;\r\n"
        types = {"id": "integer", "code": "varchar(3)", "rate": "decimal(9, 3)"}
        columns: list[dict[str, Any]] = [{"name": name, "type": kind} for name, kind in types.items()]
        project.seed("s.shops", text, columns=columns, primary_key_fields=["id"])
        project.run()
        query = "select id, zip, opened, concat(code, 'x') from s.shops where price * 10 = 1 and rate * 2 = 3"
        assert project.texts(query) == ["1|01067|2024-03-01|7x"]
        assert project.texts("select id from s.shops where opened is null and rate is null") == ["2"]
        assert project.statuses("--changed") == {"s.shops": "unchanged"}
        project.seed("s.shops", text.replace("1.5", "1.5004"), columns=columns, primary_key_fields=["id"])
        assert "cannot hold the value 1.5004" in project.run("--changed", status=1)
        assert project.texts(query) == ["1|01067|2024-03-01|7x"]

    def test_a_declared_type_changes_no_value(self, project: Bench) -> None:
        types = {"flag": "boolean", "moment": "timestamptz"}
        columns = [{"name": name, "type": kind} for name, kind in types.items()]
        project.seed("s.a", "flag,moment\ntrue,2024-01-01 10:00:00+02\ntrue,2024-01-01 08:00:00Z\n", columns=columns)
        project.seed("s.old", "born\n1950-01-01\n", columns=[{"name": "born", "type": "date"}])
        fits = project.connections["default"]["type"] != "clickhouse"
        project.run(status=0 if fits else 1)
        assert project.texts("select count(distinct moment) from s.a where flag") == ["1"]
        assert not fits or project.texts("select * from s.old") == ["1950-01-01"]

    def test_a_python_model_merges_and_reads_its_own_database(self, project: Bench) -> None:
        body = """
            with ctx.connection("default"):
                return ctx.input["s.new"].assign(again=int(ctx.is_incremental))
        """
        merge: dict[str, Any] = {"materialization": "incremental", "strategy": "merge", "primary_key_fields": ["id"]}
        columns = [{"name": "v", "type": "integer", "tests": ["not_null"]}]
        project.python_model("s.rates", body, raw_upstreams=["s.new"], columns=columns, **merge)
        project.model("t.far", f"select * from {ref('s.rates')}", connection="other")
        for rows, status in (("1,10\n2,20", 0), ("2,21\n3,30", 0), ("1,", 1)):
            project.seed("s.new", f"id,v\n{rows}\n")
            project.run(status=status)
        expected = ["1|10|0", "2|21|1", "3|30|1"]
        assert project.texts("select * from s.rates") == project.texts("select * from t.far", "other") == expected

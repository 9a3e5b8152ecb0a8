"""MySQL's grants. They go by a table's name, so they outlast a swap."""

from __future__ import annotations

from teal_dagster.backends.grants import Grants


class MySQLGrants(Grants):
    go_by_name = True

    def spell(self, role: str) -> str:
        return "@".join(map(self.session.literal, role.rsplit("@", 1)))

    def prepare(self, role: str) -> None:
        # In some modes a GRANT would create a missing account, with no password.
        self.session.rows(f"SHOW GRANTS FOR {self.spell(role)}")

    def is_granted(self, role: str) -> bool:
        literal = self.session.literal
        name, *host = role.rsplit("@", 1)
        # A MariaDB role has no host.
        hosts = ", ".join(map(literal, host or ["", "%"]))
        return bool(
            self.session.rows(
                f"SELECT 1 FROM mysql.tables_priv WHERE User = {literal(name)} AND Host IN ({hosts}) "
                f"AND Db = {literal(self.relation.schema or '')} AND Table_name = {literal(self.relation.name)} "
                "AND FIND_IN_SET('Select', Table_priv)"
            )
        )

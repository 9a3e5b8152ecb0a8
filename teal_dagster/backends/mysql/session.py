"""A MySQL session."""

from __future__ import annotations

from teal_dagster.backends.mysql import transfer
from teal_dagster.backends.mysql.base_session import MySQLBaseSession
from teal_dagster.backends.mysql.comments import MySQLComments
from teal_dagster.backends.mysql.draft import MySQLDraft
from teal_dagster.backends.mysql.grants import MySQLGrants
from teal_dagster.backends.mysql.inspector import MySQLInspector


class MySQLSession(MySQLBaseSession):
    draft_class = MySQLDraft
    comments_class = MySQLComments
    grants_class = MySQLGrants
    inspector_class = MySQLInspector
    export = transfer.export
    load = transfer.load

"""Keeps a relation's grants and comments as its model's profile has them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from teal_dagster.backends.comments import WHOLE, Comments
from teal_dagster.backends.grants import Grants
from teal_dagster.backends.session import Session
from teal_dagster.engine.changes.marks import digest
from teal_dagster.engine.columns import find_column
from teal_dagster.engine.declared_types import contract_of
from teal_dagster.engine.run import Notify
from teal_dagster.engine.state.record import Annotations
from teal_dagster.errors import DatabaseError, Place
from teal_dagster.project.findings import mistake
from teal_dagster.project.model import Model
from teal_dagster.project.project import Project


def wanted_digest(project: Project, model: Model) -> str:
    """Return what `Annotations.digest` is once the profile is in force."""
    types = [(column.name, column.type) for column in contract_of(model)]
    wanted = sorted(_roles(project, model)), _descriptions(model), types
    # With the name, since a grant may stay behind when a table is renamed.
    return digest(model.name, *wanted) if any(wanted) else ""


def _roles(project: Project, model: Model) -> dict[str, Place]:
    """An environment holds work in progress, which production's readers are not meant to see."""
    grants = model.profile.grants
    return {role: grants.at("select", role) for role in grants.select} if grants and not project.env else {}


def _descriptions(model: Model) -> dict[str, str]:
    profile = model.profile
    texts = {WHOLE: profile.description, **{column.name: column.description for column in profile.columns}}
    return {name: text.strip() for name, text in texts.items() if text.strip()}


class Annotator:
    def __init__(self, project: Project, session: Session, model: Model, warn: Notify) -> None:
        self.session, self.model, self.warn = session, model, warn
        self.relation = project.resolver.relation(model)
        self.roles, self.digest = _roles(project, model), wanted_digest(project, model)

    def prepare(self) -> None:
        """Called before anything is written, outside a transaction."""
        for role in self.roles:
            with self._about(role) as grants:
                grants.prepare(role)

    def apply(self, old: Annotations, announce: Callable[[Annotations], None] = lambda _: None) -> Annotations:
        """`announce` stores what is about to be granted, where a grant commits by itself."""
        if not (self.roles or old.granted or old.comments or _descriptions(self.model)):
            return Annotations(digest=self.digest)
        if not self.session.kind(self.relation):
            if self.roles:
                raise mistake(self.model.profile.at("grants"), f"'grants' needs a table or view {self.relation}.")
            return old.changed(digest=self.digest, comments={})
        granted = self._grant(old, announce)
        try:
            return Annotations(digest=self.digest, granted=granted, comments=self._comment(old.comments))
        except DatabaseError as error:
            self.warn(f"The descriptions of {self.model.name} were not stored as comments: {error}")
            # No profile has this digest, so the next run tries again.
            return Annotations(digest="incomplete", granted=granted, comments=old.comments)

    def _grant(self, old: Annotations, announce: Callable[[Annotations], None]) -> tuple[str, ...]:
        # First, in case one role is now spelled another way.
        for role in (one for one in old.granted if one not in self.roles):
            with self._about(role) as grants:
                if grants.is_granted(role):
                    grants.revoke(role)
        ours = {role for role in old.granted if role in self.roles}
        for role in self.roles:
            with self._about(role) as grants:
                if not grants.is_granted(role):
                    announce(old.changed(granted=tuple(sorted({*ours, role}))))
                    try:
                        grants.grant(role)
                    except DatabaseError:
                        # Or we would one day revoke what someone grants by hand in our place.
                        with suppress(DatabaseError):
                            announce(old.changed(granted=tuple(sorted(ours))))
                        raise
                    ours.add(role)
        return tuple(sorted(ours))

    @contextmanager
    def _about(self, role: str) -> Iterator[Grants]:
        assert self.session.grants_class
        try:
            yield self.session.grants_class(self.session, self.relation)
        except DatabaseError as error:
            place = self.roles.get(role) or Place(self.model.file)
            change = "grant select to" if role in self.roles else "revoke select from"
            raise mistake(place, f"Cannot {change} '{role}': {error}") from None

    def _comment(self, ours: dict[str, str]) -> dict[str, str]:
        descriptions = _descriptions(self.model)
        if not (self.session.comments_class and (descriptions or ours)):
            return {}
        comments: Comments = self.session.comments_class(self.session, self.relation)
        stored = comments.read()
        columns = self.session.columns(self.relation) if descriptions.keys() - stored.keys() else []
        wanted = {}
        for name, text in descriptions.items():
            if (key := found.name if (found := find_column(name, columns)) else name) in stored:
                wanted[key] = comments.fitted(key, text)
        cleared = {key: "" for key, text in stored.items() if ours.get(key) == digest(text)}
        if changes := {key: text for key, text in (cleared | wanted).items() if text != stored[key]}:
            comments.write(changes)
        return {key: digest(text) for key, text in wanted.items()}

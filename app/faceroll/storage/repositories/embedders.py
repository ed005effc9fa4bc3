"""The embedder that collections are re-embedded for, and the specs of earlier ones."""

import sqlalchemy as sa
from pydantic import TypeAdapter

from faceroll.storage.repositories.base import Repository
from faceroll.storage.tables import embedders
from faceroll_core.embedder_spec import EmbedderSpec

_SPEC_ADAPTER = TypeAdapter(EmbedderSpec)
_SELECT_TARGET = sa.select(embedders.c.fingerprint).order_by(embedders.c.key.desc()).limit(1)


class EmbedderRepository(Repository):
    def find_target_fingerprint(self) -> str | None:
        return self._execute(_SELECT_TARGET).scalar()

    def set_target(self, fingerprint: str, spec: EmbedderSpec) -> None:
        self._execute(sa.delete(embedders).filter_by(fingerprint=fingerprint))
        values = {"fingerprint": fingerprint, "spec": _SPEC_ADAPTER.dump_json(spec).decode()}
        self._execute(sa.insert(embedders), values)

    def find_spec(self, fingerprint: str) -> EmbedderSpec | None:
        row = self._find_row(sa.select(embedders).filter_by(fingerprint=fingerprint).limit(1))
        return _SPEC_ADAPTER.validate_json(row.spec) if row else None

"""The schema. Rows have a private, never reused primary key `key`, and a public random `id`."""

from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

import sqlalchemy as sa

schema = sa.MetaData()

# SQLite autoincrements only a column declared INTEGER.
PrimaryKey = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _define_table(name: str, *parts: Any) -> sa.Table:
    return sa.Table(
        name,
        schema,
        sa.Column("key", PrimaryKey, primary_key=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False, default=_get_utc_now),
        *parts,
        sqlite_autoincrement=True,
    )


def _get_utc_now() -> datetime:
    return datetime.now(UTC)


def _define_public_id() -> sa.Column[str]:
    return sa.Column("id", sa.String(36), nullable=False, unique=True, default=lambda: str(uuid4()))


def _define_foreign_key(name: str, table: str, **options: Any) -> sa.Column[int]:
    reference = sa.ForeignKey(f"{table}.key", ondelete="CASCADE")
    return sa.Column(name, PrimaryKey, reference, **{"nullable": False, **options})


collections = _define_table(
    "collections",
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("folded_name", sa.Text, nullable=False, unique=True),
    sa.Column("false_match_rate", sa.Double, nullable=False),
    sa.Column("profile", sa.String(16), nullable=False),
    sa.Column("fingerprint", sa.String(160), nullable=False),
    sa.Column("method", sa.String(16), nullable=False, default="iknda"),
    sa.Column("require_consent", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("liveness", sa.String(16), nullable=False, server_default="off"),
    sa.Column("person_retention_days", sa.Double),
    sa.Column("event_retention_days", sa.Double, nullable=False, server_default="30"),
    sa.Column("unknown_retention_days", sa.Double, nullable=False, server_default="0"),
    # Incremented by the transaction that writes a change, so log order is commit order.
    sa.Column("sequence", sa.BigInteger, nullable=False, default=0),
    sa.Column("learned_sequence", sa.BigInteger, nullable=False, default=0),
    sa.Column("model_version", sa.BigInteger, nullable=False, default=0),
    sa.Column("manifold_version", sa.BigInteger, nullable=False, default=0),
)

people = _define_table(
    "people",
    _define_public_id(),
    _define_foreign_key("collection_key", "collections"),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("sort_key", sa.Text, nullable=False),
    sa.Column("match_key", sa.Text, nullable=False, server_default=""),
    sa.Column("search_key", sa.Text, nullable=False, server_default=""),
    sa.Column("metadata", sa.JSON(none_as_null=True)),
    sa.Column("external_id", sa.Text),
    sa.Column("muted", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("origin_id", sa.String(36)),
    sa.Column("consent", sa.JSON(none_as_null=True)),
    sa.Column("expires_at", sa.DateTime(timezone=True)),
    sa.Column("last_active_at", sa.DateTime(timezone=True)),
    sa.Index("people_external_id", "collection_key", "external_id", unique=True),
    sa.Index("people_expiry", "collection_key", "expires_at"),
    sa.Index("people_activity", "collection_key", "last_active_at"),
    sa.UniqueConstraint("collection_key", "sort_key", name="people_name"),
    sa.Index("people_match", "collection_key", "match_key"),
)

samples = _define_table(
    "samples",
    _define_public_id(),
    _define_foreign_key("collection_key", "collections"),
    _define_foreign_key("person_key", "people"),
    sa.Column("source_hash", sa.String(64), nullable=False),
    sa.Column("source_name", sa.Text),
    sa.Column("box", sa.JSON, nullable=False),
    sa.Column("quality", sa.JSON, nullable=False),
    sa.Index("samples_person", "person_key"),
    sa.Index("samples_source", "collection_key", "source_hash"),
)

# Separate from `samples`, so that reading or updating a sample touches no image pages.
chips = sa.Table(
    "chips",
    schema,
    _define_foreign_key("sample_key", "samples", primary_key=True, autoincrement=False),
    sa.Column("aligned_by", sa.String(16), nullable=False),
    sa.Column("landmarks", sa.JSON, nullable=False),
    sa.Column("jpeg", sa.LargeBinary, nullable=False),
)

vectors = sa.Table(
    "vectors",
    schema,
    _define_foreign_key("sample_key", "samples", primary_key=True),
    sa.Column("fingerprint", sa.String(160), primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

# The source of a sample that was enrolled by confirming an event.
sample_sources = sa.Table(
    "sample_sources",
    schema,
    _define_foreign_key("sample_key", "samples", primary_key=True, autoincrement=False),
    _define_foreign_key("collection_key", "collections", index=True),
    sa.Column("source", sa.Text, nullable=False),
)

# The template of a face that is not this person. It has no image, and outlives its event.
rejections = _define_table(
    "rejections",
    _define_foreign_key("collection_key", "collections", index=True),
    _define_foreign_key("person_key", "people", index=True),
    sa.Column("event_hash", sa.String(64), nullable=False),
    sa.Column("fingerprint", sa.String(160), nullable=False),
    sa.Column("embedding", sa.LargeBinary, nullable=False),
)

# A row means "reload this sample", for inserts, moves and deletions alike, so replay is idempotent.
changes = sa.Table(
    "changes",
    schema,
    _define_foreign_key("collection_key", "collections", primary_key=True),
    sa.Column("sequence", sa.BigInteger, primary_key=True),
    sa.Column("sample_key", sa.BigInteger, nullable=False),
)

checkpoints = sa.Table(
    "checkpoints",
    schema,
    _define_foreign_key("collection_key", "collections", primary_key=True),
    sa.Column("part", sa.String(16), primary_key=True),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("fingerprint", sa.String(160), nullable=False),
    sa.Column("digest", sa.String(64), nullable=False),
    sa.Column("payload", sa.LargeBinary, nullable=False),
)

# A deletion whose data may still be in a checkpoint or the database's files. It has no foreign
# key because it outlives a deleted collection.
erasures = _define_table(
    "erasures",
    sa.Column("collection_key", sa.BigInteger),
)

# A review finding that an operator dismissed: about one sample, or about two people.
dismissals = _define_table(
    "dismissals",
    _define_foreign_key("collection_key", "collections", index=True),
    sa.Column("kind", sa.String(16), nullable=False),
    _define_foreign_key("sample_key", "samples", nullable=True, index=True),
    _define_foreign_key("person_key", "people", nullable=True, index=True),
    _define_foreign_key("other_key", "people", nullable=True, index=True),
)

jobs = _define_table(
    "jobs",
    _define_public_id(),
    _define_foreign_key("collection_key", "collections"),
    sa.Column("method", sa.String(16), nullable=False),
    sa.Column("state", sa.String(16), nullable=False, default="queued"),
    sa.Column("progress", sa.Double, nullable=False, default=0.0),
    sa.Column("report", sa.JSON(none_as_null=True)),
    sa.Column("error", sa.Text),
    sa.Index("jobs_state", "state"),
)

keys = _define_table(
    "keys",
    _define_public_id(),
    _define_foreign_key("collection_key", "collections", nullable=True),
    sa.Column("hash", sa.String(64), nullable=False, unique=True),
    sa.Column("role", sa.String(16), nullable=False),
    sa.Column("label", sa.Text, nullable=False, default=""),
    sa.Column("source", sa.Text),
    sa.Column("liveness", sa.String(16), nullable=False, server_default="off"),
    sa.Column("generated", sa.Boolean, nullable=False, default=False),  # the server's admin key
)

# One row, written by the leader.
mqtt_state = sa.Table(
    "mqtt_state",
    schema,
    sa.Column("server_id", sa.String(16), primary_key=True),
    sa.Column("connected", sa.Boolean, nullable=False),
    sa.Column("error", sa.Text),
)

mqtt_cursors = sa.Table(
    "mqtt_cursors",
    schema,
    _define_foreign_key("collection_key", "collections", primary_key=True, autoincrement=False),
    sa.Column("outbox_key", sa.BigInteger, nullable=False),
)

# The event keys have no foreign key: a source outlives its events, and keys are never reused.
mqtt_sources = sa.Table(
    "mqtt_sources",
    schema,
    _define_foreign_key("collection_key", "collections", primary_key=True, autoincrement=False),
    sa.Column("source", sa.Text, primary_key=True),
    sa.Column("last_time", sa.DateTime(timezone=True), nullable=False),
    sa.Column("last_event_key", sa.BigInteger, nullable=False),
    sa.Column("last_match_key", sa.BigInteger),
)

# Topics on which the broker may retain a message. A row outlives what the message is about.
mqtt_topics = sa.Table("mqtt_topics", schema, sa.Column("topic", sa.Text, primary_key=True))

# No foreign keys: an entry outlives the collection, key and person that it is about.
audit = _define_table(
    "audit",
    sa.Column("collection_key", sa.BigInteger),
    sa.Column("action", sa.String(32), nullable=False),
    sa.Column("key_id", sa.String(36)),
    sa.Column("key_label", sa.Text, nullable=False),
    sa.Column("person_id", sa.String(36)),
    sa.Column("target_id", sa.String(36)),
    sa.Index("audit_person", "person_id"),
)

# The id of an erased person, whom an archive must not restore: in one collection, or null for all.
tombstones = _define_table(
    "tombstones",
    sa.Column("collection_key", sa.BigInteger),
    sa.Column("person_id", sa.String(36), nullable=False),
    sa.Index("tombstones_person", "person_id"),
)

events = _define_table(
    "events",
    _define_public_id(),
    _define_foreign_key("collection_key", "collections"),
    _define_foreign_key("person_key", "people", nullable=True),
    # Whom an event without a match probably shows, so that it is erased with them.
    _define_foreign_key("candidate_key", "people", nullable=True),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("end_time", sa.DateTime(timezone=True), nullable=False),
    sa.Column("decision", sa.String(16), nullable=False),
    sa.Column("score", sa.Double),
    sa.Column("liveness_result", sa.String(16)),
    sa.Column("liveness_score", sa.Double),
    sa.Index("events_time", "collection_key", "created_at"),
    sa.Index("events_end_time", "collection_key", "end_time"),
    sa.Index("events_person", "person_key", "created_at", "end_time"),
    sa.Index("events_source", "collection_key", "source", "created_at"),
    sa.Index("events_decision", "collection_key", "decision", "created_at"),
    sa.Index("events_candidate", "candidate_key"),
)

event_faces = sa.Table(
    "event_faces",
    schema,
    _define_foreign_key("event_key", "events", primary_key=True, autoincrement=False),
    sa.Column("box", sa.JSON, nullable=False),
    sa.Column("quality", sa.JSON, nullable=False),
    sa.Column("aligned_by", sa.String(16), nullable=False),
    sa.Column("landmarks", sa.JSON, nullable=False),
    sa.Column("fingerprint", sa.String(160), nullable=False),
    sa.Column("embedding", sa.LargeBinary, nullable=False),
    sa.Column("jpeg", sa.LargeBinary, nullable=False),
)

unknown_faces = _define_table(
    "unknown_faces",
    _define_foreign_key("collection_key", "collections"),
    sa.Column(
        "event_key",
        PrimaryKey,
        sa.ForeignKey("event_faces.event_key", ondelete="CASCADE"),
        nullable=False,
        unique=True,
    ),
    sa.Column("cluster_id", sa.String(36)),
    sa.Column("is_pending", sa.Boolean, nullable=False, default=True),
    sa.Index("unknown_faces_cluster", "collection_key", "cluster_id", "event_key"),
    sa.Index("unknown_faces_pending", "is_pending", "collection_key", "key"),
)

cameras = _define_table(
    "cameras",
    _define_public_id(),
    _define_foreign_key("collection_key", "collections", index=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("url", sa.Text, nullable=False),
    sa.Column("verify_tls", sa.Boolean, nullable=False),
    sa.Column("enabled", sa.Boolean, nullable=False),
    sa.Column("fps", sa.Double, nullable=False),
    sa.Column("region", sa.JSON(none_as_null=True)),
    sa.Column("liveness", sa.String(16), nullable=False, server_default="reject_spoof"),
    sa.Column("min_face_size", sa.Integer, nullable=False),
    sa.Column("state", sa.String(16), nullable=False),
    sa.Column("error", sa.Text),
    sa.Column("notified_state", sa.String(16)),
)

# A row refers to either an event or a camera.
outbox = _define_table(
    "outbox",
    sa.Column("id", sa.String(36), nullable=False, default=lambda: str(uuid4())),
    _define_foreign_key("collection_key", "collections"),
    _define_foreign_key("event_key", "events", nullable=True),
    sa.Column("type", sa.String(32), nullable=False),
    _define_foreign_key("camera_key", "cameras", nullable=True),
    sa.Column("camera_error", sa.Text),
    sa.Index("outbox_camera", "camera_key"),
    sa.Index("outbox_collection", "collection_key", "key"),
    sa.Index("outbox_event", "event_key"),
)

webhooks = _define_table(
    "webhooks",
    _define_public_id(),
    _define_foreign_key("collection_key", "collections"),
    sa.Column("url", sa.Text, nullable=False),
    sa.Column("secret", sa.Text, nullable=False),
    sa.Column("event_types", sa.JSON, nullable=False),
    sa.Column("max_age_seconds", sa.Integer, nullable=False),
    sa.Column("enabled", sa.Boolean, nullable=False, default=True),
    sa.Column("cursor_key", sa.BigInteger, nullable=False),  # the last outbox row handled
    sa.Column("paused_until", sa.DateTime(timezone=True)),
    sa.Column("last_success_time", sa.DateTime(timezone=True)),
    sa.Column("last_error", sa.Text),
    sa.Column("last_error_time", sa.DateTime(timezone=True)),
    sa.Column("expired_count", sa.BigInteger, nullable=False, default=0),
)

webhook_retries = sa.Table(
    "webhook_retries",
    schema,
    _define_foreign_key("webhook_key", "webhooks", primary_key=True),
    _define_foreign_key("outbox_key", "outbox", primary_key=True),
    sa.Column("attempt_count", sa.Integer, nullable=False),
    sa.Column("due_time", sa.DateTime(timezone=True), nullable=False),
    sa.Index("webhook_retries_due", "webhook_key", "due_time"),
    sa.Index("webhook_retries_outbox", "outbox_key"),
)

# A source's liveness calibration is not stored: each process fits it from these rows.
liveness_examples = _define_table(
    "liveness_examples",
    _define_foreign_key("collection_key", "collections"),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("is_live", sa.Boolean, nullable=False),
    sa.Column("features", sa.LargeBinary, nullable=False),
    sa.Column("fingerprint", sa.String(160), nullable=False),
    sa.Column("embedding", sa.LargeBinary, nullable=False),
    sa.Column("same_person_cosine", sa.Double, nullable=False),
    sa.Index("liveness_examples_source", "collection_key", "source", "key"),
)

# The embedders that processes have started with. The row with the highest key is the target.
embedders = _define_table(
    "embedders",
    sa.Column("fingerprint", sa.String(160), nullable=False),
    sa.Column("spec", sa.Text, nullable=False),
)

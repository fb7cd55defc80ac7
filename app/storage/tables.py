"""The tables. A change here needs a migration in alembic/versions.

Columns named sealed_* are encrypted. They come last, because SQLite reads a row sequentially.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    UniqueConstraint,
)

from app.storage.columns import ID_LENGTH, UtcDateTime

# Ids must sort bytewise. The Norwegian collation, for example, sorts "aa" last.
Id = String(ID_LENGTH).with_variant(String(ID_LENGTH, collation="C"), "postgresql")

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)

# One row for each encryption key in use. `sealing` marks the primary key, which encrypts new values.
encryption_keys = Table(
    "encryption_keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("created_at", UtcDateTime, nullable=False),
    Column("sealing", Boolean, nullable=False),
    Column("sealed_digest_key", LargeBinary, nullable=False),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Id, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("evidence", Boolean, nullable=False),
    Column("built_in", Boolean, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    Column("digest", LargeBinary, nullable=False, unique=True),
    Column("expires_at", UtcDateTime),
    Column("last_used_at", UtcDateTime),
    Column("false_accept_rate", Double),
)

# The `digest` of every revoked key, so that its secret cannot be installed as the built-in key.
revoked_secrets = Table("revoked_secrets", metadata, Column("digest", LargeBinary, primary_key=True))

# The active model has the highest `activation`, which is a counter, because replicas' clocks may disagree.
models = Table(
    "models",
    metadata,
    Column("id", Text, primary_key=True),
    Column("uid", Id, nullable=False),
    Column("rule", Text, nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    Column("activated_at", UtcDateTime),
    Column("activation", Integer, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

# The caller's `id` is stored only here. Other tables reference `uid`, which reveals nothing about the person.
speakers = Table(
    "speakers",
    metadata,
    Column("uid", Id, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("created_at", UtcDateTime, nullable=False),
    Column("updated_at", UtcDateTime, nullable=False),
    Column("accepted_at", UtcDateTime),
    Column("failures", JSON, nullable=False),
    Column("left_behind", Text),
    Column("consent_reference", Text),
    Column("metadata", JSON, nullable=False),
)
Index(
    None,
    speakers.c.uid,
    sqlite_where=speakers.c.left_behind.is_not(None),
    postgresql_where=speakers.c.left_behind.is_not(None),
)

enrollments = Table(
    "enrollments",
    metadata,
    Column("id", Id, primary_key=True),
    Column("speaker_uid", ForeignKey(speakers.c.uid, ondelete="CASCADE"), nullable=False),
    Column("created_at", UtcDateTime, nullable=False),
    Column("digest", LargeBinary, nullable=False),
    Column("speech_seconds", Double, nullable=False),
    Column("snr_db", Double, nullable=False),
    Column("bandwidth_hz", Integer, nullable=False),
    Column("clipped_fraction", Double, nullable=False),
    Column("sealed_audio", LargeBinary),
    UniqueConstraint("speaker_uid", "digest"),
)

statistics = Table(
    "statistics",
    metadata,
    Column("enrollment_id", ForeignKey(enrollments.c.id, ondelete="CASCADE"), primary_key=True),
    Column("model_id", ForeignKey(models.c.id), primary_key=True),
    Column("sealed_statistics", LargeBinary, nullable=False),
)

# Each voiceprint is adapted from all of its speaker's enrollments, which all have statistics for its model.
voiceprints = Table(
    "voiceprints",
    metadata,
    Column("speaker_uid", ForeignKey(speakers.c.uid, ondelete="CASCADE"), primary_key=True),
    Column("model_id", ForeignKey(models.c.id), primary_key=True),
    Column("speech_seconds", Double, nullable=False),
    Column("stamp", BigInteger, nullable=False, index=True),  # random, for cache invalidation
    Column("sealed_projection", LargeBinary, nullable=False),
    Column("sealed_voiceprint", LargeBinary, nullable=False),
)

# A deleted enrollment could still be replayed, so its fingerprint is kept.
fingerprints = Table(
    "fingerprints",
    metadata,
    Column("id", Id, primary_key=True),
    Column("speaker_uid", ForeignKey(speakers.c.uid, ondelete="CASCADE"), nullable=False, index=True),
    Column("enrollment_id", ForeignKey(enrollments.c.id, ondelete="SET NULL"), index=True),
    Column("was_enrolled", Boolean, nullable=False),
    Column("sealed_fingerprint", LargeBinary, nullable=False),
)

erasures = Table(
    "erasures",
    metadata,
    Column("id", Id, primary_key=True),
    Column("created_at", UtcDateTime, nullable=False),
    Column("receipt", Text, nullable=False, unique=True),
)

# The HMACs of the ids that were erased and not enrolled again, which a bulk enrollment skips.
erased_ids = Table("erased_ids", metadata, Column("digest", LargeBinary, primary_key=True))

# `digest` is the HMAC of a speaker id. Lifting clears it and keeps the row, so that an old receipt cannot reinstate it.
opt_outs = Table(
    "opt_outs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("digest", LargeBinary, index=True),
)

# Who changed what. `details` survives an erasure, so it must not hold personal data.
events = Table(
    "events",
    metadata,
    Column("id", Id, primary_key=True),
    Column("speaker_uid", ForeignKey(speakers.c.uid)),
    Column("created_at", UtcDateTime, nullable=False),
    Column("type", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("key_id", Id),
    Column("key_name", Text),
    Column("details", JSON, nullable=False),
    Index(None, "speaker_uid", "id"),
    Index(None, "type", "id"),
)

# The audit log. It outlives keys and models, so it references them without foreign keys.
verifications = Table(
    "verifications",
    metadata,
    Column("id", Id, primary_key=True),
    Column("speaker_uid", ForeignKey(speakers.c.uid)),
    Column("created_at", UtcDateTime, nullable=False),
    Column("kind", Text, nullable=False),
    Column("key_id", Id, nullable=False),
    Column("key_name", Text, nullable=False),
    Column("model_id", Text, nullable=False),
    Column("reference", Text),
    Column("request_digest", LargeBinary),
    Column("verdict", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("detail", Text),
    Column("attempts_remaining", Integer),
    Column("score", Double),
    Column("stage", Text),
    Column("accept_threshold", Double, nullable=False),
    Column("reject_threshold", Double, nullable=False),
    Column("accepted_frames", Integer),
    Column("rejected_frames", Integer),
    Column("mean_ratio", Double),
    Column("speech_seconds", Double, nullable=False),
    Column("snr_db", Double, nullable=False),
    Column("bandwidth_hz", Integer, nullable=False),
    Column("clipped_fraction", Double, nullable=False),
    Index(None, "speaker_uid", "id"),
    Index(None, "verdict", "id"),
)
Index(
    None,
    verifications.c.request_digest,
    sqlite_where=verifications.c.request_digest.is_not(None),
    postgresql_where=verifications.c.request_digest.is_not(None),
)

# One row for each running worker.
replicas = Table(
    "replicas",
    metadata,
    Column("id", Text, primary_key=True),
    Column("false_accept_rate", Double, nullable=False),
    Column("expires_at", UtcDateTime, nullable=False),
)

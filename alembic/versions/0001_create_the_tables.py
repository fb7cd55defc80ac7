"""Create the tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

ID = sa.String(32).with_variant(sa.String(32, collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "api_keys",
        sa.Column("id", ID, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("evidence", sa.Boolean(), nullable=False),
        sa.Column("built_in", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_api_keys"),
        sa.UniqueConstraint("digest", name="uq_api_keys_digest"),
    )
    op.create_table(
        "encryption_keys",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("sealing", sa.Boolean(), nullable=False),
        sa.Column("sealed_digest_key", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_encryption_keys"),
    )
    op.create_table(
        "erasures",
        sa.Column("id", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("receipt", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_erasures"),
        sa.UniqueConstraint("receipt", name="uq_erasures_receipt"),
    )
    op.create_table(
        "models",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("uid", ID, nullable=False),
        sa.Column("rule", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("activated_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("activation", sa.Integer(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_models"),
    )
    op.create_table(
        "speakers",
        sa.Column("uid", ID, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("accepted_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("failures", sa.JSON(), nullable=False),
        sa.Column("left_behind", sa.Text(), nullable=True),
        sa.Column("consent_reference", sa.Text(), nullable=True),
        sa.Column("metadata", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("uid", name="pk_speakers"),
        sa.UniqueConstraint("id", name="uq_speakers_id"),
    )
    left_behind = sa.text("left_behind IS NOT NULL")
    op.create_index("ix_speakers_uid", "speakers", ["uid"], sqlite_where=left_behind, postgresql_where=left_behind)
    op.create_table(
        "enrollments",
        sa.Column("id", ID, nullable=False),
        sa.Column("speaker_uid", ID, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("speech_seconds", sa.Double(), nullable=False),
        sa.Column("snr_db", sa.Double(), nullable=False),
        sa.Column("bandwidth_hz", sa.Integer(), nullable=False),
        sa.Column("clipped_fraction", sa.Double(), nullable=False),
        sa.Column("sealed_audio", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(
            ["speaker_uid"], ["speakers.uid"], name="fk_enrollments_speaker_uid", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_enrollments"),
        sa.UniqueConstraint("speaker_uid", "digest", name="uq_enrollments_speaker_uid_digest"),
    )
    op.create_table(
        "verifications",
        sa.Column("id", ID, nullable=False),
        sa.Column("speaker_uid", ID, nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("key_id", ID, nullable=False),
        sa.Column("key_name", sa.Text(), nullable=False),
        sa.Column("model_id", sa.Text(), nullable=False),
        sa.Column("reference", sa.Text(), nullable=True),
        sa.Column("request_digest", sa.LargeBinary(), nullable=True),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.Column("attempts_remaining", sa.Integer(), nullable=True),
        sa.Column("score", sa.Double(), nullable=True),
        sa.Column("stage", sa.Text(), nullable=True),
        sa.Column("accept_threshold", sa.Double(), nullable=False),
        sa.Column("reject_threshold", sa.Double(), nullable=False),
        sa.Column("accepted_frames", sa.Integer(), nullable=True),
        sa.Column("rejected_frames", sa.Integer(), nullable=True),
        sa.Column("mean_ratio", sa.Double(), nullable=True),
        sa.Column("speech_seconds", sa.Double(), nullable=False),
        sa.Column("snr_db", sa.Double(), nullable=False),
        sa.Column("bandwidth_hz", sa.Integer(), nullable=False),
        sa.Column("clipped_fraction", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["speaker_uid"], ["speakers.uid"], name="fk_verifications_speaker_uid"),
        sa.PrimaryKeyConstraint("id", name="pk_verifications"),
    )
    op.create_index("ix_verifications_verdict_id", "verifications", ["verdict", "id"])
    op.create_index(
        "ix_verifications_request_digest",
        "verifications",
        ["request_digest"],
        sqlite_where=sa.text("request_digest IS NOT NULL"),
        postgresql_where=sa.text("request_digest IS NOT NULL"),
    )
    op.create_index("ix_verifications_speaker_uid_id", "verifications", ["speaker_uid", "id"])
    op.create_table(
        "voiceprints",
        sa.Column("speaker_uid", ID, nullable=False),
        sa.Column("model_id", sa.Text(), nullable=False),
        sa.Column("speech_seconds", sa.Double(), nullable=False),
        sa.Column("stamp", sa.BigInteger(), nullable=False),
        sa.Column("sealed_projection", sa.LargeBinary(), nullable=False),
        sa.Column("sealed_voiceprint", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name="fk_voiceprints_model_id"),
        sa.ForeignKeyConstraint(
            ["speaker_uid"], ["speakers.uid"], name="fk_voiceprints_speaker_uid", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("speaker_uid", "model_id", name="pk_voiceprints"),
    )
    op.create_index("ix_voiceprints_stamp", "voiceprints", ["stamp"])
    op.create_table(
        "statistics",
        sa.Column("enrollment_id", ID, nullable=False),
        sa.Column("model_id", sa.Text(), nullable=False),
        sa.Column("sealed_statistics", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["enrollment_id"], ["enrollments.id"], name="fk_statistics_enrollment_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name="fk_statistics_model_id"),
        sa.PrimaryKeyConstraint("enrollment_id", "model_id", name="pk_statistics"),
    )
    op.create_table(
        "fingerprints",
        sa.Column("id", ID, nullable=False),
        sa.Column("speaker_uid", ID, nullable=False),
        sa.Column("enrollment_id", ID, nullable=True),
        sa.Column("was_enrolled", sa.Boolean(), nullable=False),
        sa.Column("sealed_fingerprint", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["speaker_uid"], ["speakers.uid"], name="fk_fingerprints_speaker_uid", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["enrollment_id"], ["enrollments.id"], name="fk_fingerprints_enrollment_id", ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_fingerprints"),
    )
    op.create_index("ix_fingerprints_speaker_uid", "fingerprints", ["speaker_uid"])
    op.create_index("ix_fingerprints_enrollment_id", "fingerprints", ["enrollment_id"])


def downgrade() -> None:
    op.drop_table("fingerprints")
    op.drop_table("statistics")
    op.drop_table("voiceprints")
    op.drop_table("verifications")
    op.drop_table("enrollments")
    op.drop_table("speakers")
    op.drop_table("models")
    op.drop_table("erasures")
    op.drop_table("encryption_keys")
    op.drop_table("api_keys")

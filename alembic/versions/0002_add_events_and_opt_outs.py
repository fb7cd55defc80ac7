"""Add events, opt-outs and erased ids, and a key's expiry, last use and false-accept rate."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

ID = sa.String(32).with_variant(sa.String(32, collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("api_keys", sa.Column("expires_at", sa.DateTime(timezone=True), nullable=True))
    op.add_column("api_keys", sa.Column("last_used_at", sa.DateTime(timezone=True), nullable=True))
    op.add_column("api_keys", sa.Column("false_accept_rate", sa.Double(), nullable=True))
    op.create_table(
        "erased_ids",
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_erased_ids"),
    )
    op.create_table(
        "opt_outs",
        sa.Column("id", ID, nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_opt_outs"),
    )
    op.create_index("ix_opt_outs_digest", "opt_outs", ["digest"])
    op.create_table(
        "events",
        sa.Column("id", ID, nullable=False),
        sa.Column("speaker_uid", ID, nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("key_id", ID, nullable=True),
        sa.Column("key_name", sa.Text(), nullable=True),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(["speaker_uid"], ["speakers.uid"], name="fk_events_speaker_uid"),
        sa.PrimaryKeyConstraint("id", name="pk_events"),
    )
    op.create_index("ix_events_speaker_uid_id", "events", ["speaker_uid", "id"])
    op.create_index("ix_events_type_id", "events", ["type", "id"])


def downgrade() -> None:
    op.drop_table("events")
    op.drop_table("opt_outs")
    op.drop_table("erased_ids")
    # Revision 0001 could not enforce the limits of these keys.
    op.execute("DELETE FROM api_keys WHERE expires_at IS NOT NULL OR false_accept_rate IS NOT NULL OR role = 'support'")
    op.drop_column("api_keys", "false_accept_rate")
    op.drop_column("api_keys", "last_used_at")
    op.drop_column("api_keys", "expires_at")

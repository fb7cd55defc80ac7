"""Add the table of the digests of revoked secrets."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "revoked_secrets",
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_revoked_secrets")),
    )


def downgrade() -> None:
    op.drop_table("revoked_secrets")

"""Episodes, their examples, images and embeddings, and idempotency keys."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    _create(
        "episodes",
        ["serial"],
        sa.Column("serial", serial),
        sa.Column("id", sa.String(32), nullable=False),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("stamp", sa.String(32), nullable=False),
        sa.Column("backbone", sa.Text, nullable=False),
        sa.Column("head", sa.Text, nullable=False),
        sa.Column("propagation", sa.Text, nullable=False),
        sa.Column("crop", sa.Text),
        sa.Column("unfamiliar_threshold", sa.Double, nullable=False),
        sa.Column("quality", sa.JSON),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("expires_at", sa.DateTime),
        sa.UniqueConstraint("id", name="uq_episodes_id"),
        sa.Index("ix_episodes_owner", "owner", "serial"),
        sa.Index("ix_episodes_expires_at", "expires_at"),
    )
    _create(
        "examples",
        ["serial"],
        sa.Column("serial", serial),
        sa.Column("id", sa.String(32), nullable=False),
        _belongs_to("episode", "examples"),
        sa.Column("filename", sa.Text, nullable=False),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("sha256", sa.String(64), nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.UniqueConstraint("id", name="uq_examples_id"),
        sa.Index("ix_examples_episode_id", "episode_id", "serial"),
    )
    _create(
        "images",
        ["example_id"],
        _belongs_to("example", "images"),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    _create(
        "embeddings",
        ["example_id"],
        _belongs_to("example", "embeddings"),
        sa.Column("key", sa.String(32), nullable=False),
        sa.Column("vector", sa.LargeBinary, nullable=False),
    )
    _create(
        "idempotency_keys",
        ["owner", "key"],
        sa.Column("owner", sa.Text),
        sa.Column("key", sa.Text),
        sa.Column("request_hash", sa.String(64), nullable=False),
        _belongs_to("episode", "idempotency_keys"),
        sa.Column("reply", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Index("ix_idempotency_keys_episode_id", "episode_id"),
        sa.Index("ix_idempotency_keys_created_at", "created_at"),
    )


def _create(table: str, primary_key: list[str], *items: sa.schema.SchemaItem) -> None:
    op.create_table(table, *items, sa.PrimaryKeyConstraint(*primary_key, name=f"pk_{table}"))


def _belongs_to(parent: str, table: str) -> sa.Column[str]:
    key = sa.ForeignKey(f"{parent}s.id", ondelete="CASCADE", name=f"fk_{table}_{parent}_id")
    return sa.Column(f"{parent}_id", sa.String(32), key, nullable=False)

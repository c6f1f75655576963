"""Pages that stay whole while rows are added and removed around them."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import BigInteger, Column, Connection, Row, Select, literal


def read_page(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    serial: Column[int],
    limit: int,
    cursor: str | None,
) -> tuple[Sequence[Row[*tuple[Any, ...]]], str | None]:
    """The oldest `limit` rows after `cursor`, and the next cursor if more follow."""
    after = (
        query.add_columns(serial)
        .where(serial > literal(int(cursor or 0), BigInteger))
        .order_by(serial)
    )
    rows = connection.execute(after.limit(limit + 1)).all()
    return rows[:limit], str(rows[limit - 1].serial) if len(rows) > limit else None

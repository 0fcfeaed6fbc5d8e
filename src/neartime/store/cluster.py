"""What is kept about the cluster: the times that it has learned, and which nodes are drained."""

import sqlite3
from concurrent.futures import Future

from neartime.store.database import Database


class ClusterNotes:
    def __init__(self, database: Database) -> None:
        self._database = database

    def lessons(self) -> list[str]:
        """Oldest first."""
        return [row[0] for row in self._database.read("SELECT lesson FROM learned ORDER BY rowid")]

    def save_lessons(self, by_kind: dict[str, str], most: int) -> Future[None]:
        def save(connection: sqlite3.Connection) -> None:
            connection.executemany("REPLACE INTO learned VALUES (?, ?)", by_kind.items())
            connection.execute(
                "DELETE FROM learned WHERE rowid <="
                " (SELECT rowid FROM learned ORDER BY rowid DESC LIMIT 1 OFFSET ?)",
                [most],
            )

        return self._database.write(save)

    def drained(self) -> set[str]:
        return {node for (node,) in self._database.read("SELECT node FROM drained")}

    def set_drained(self, node: str, draining: bool) -> Future[int]:
        if draining:
            return self._database.change("REPLACE INTO drained VALUES (?)", [node])
        return self._database.change("DELETE FROM drained WHERE node = ?", [node])

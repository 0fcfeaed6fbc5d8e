"""The SQLite file: its format, its soundness, and the one thread that writes to it."""

import shlex
import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import closing, contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Final, TypeVar

from neartime.model.errors import InputError
from neartime.store.disk import write_private
from neartime.store.folder import StateFolder

_T = TypeVar("_T")
_Write = tuple[Callable[[sqlite3.Connection], Any], Future[Any]]

# A release that changes the schema or the JSON in it raises this, and converts older files.
FORMAT: Final = 1
# A larger file is checked while it is in use, so that starting takes no longer.
_CHECKED_FIRST_BYTES: Final = 16 << 20
_BUSY_SECONDS: Final = 60.0
_CLOSED: Final = "the state is closed"
_DAMAGE: Final = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class StateError(InputError):
    """The state is damaged, or can't be written."""


def empty_database() -> bytes:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(files(__package__).joinpath("schema.sql").read_text())
        connection.execute(f"PRAGMA user_version = {FORMAT}")
        return connection.serialize()


def log_of(database: Path) -> Path:
    return database.with_name(f"{database.name}-wal")


class Database:
    """Safe to use from any thread. Whoever opens one that doesn't exist must hold its folder."""

    def __init__(self, folder: StateFolder) -> None:
        self.folder = folder
        # After one failure nothing more is written, so what is stored never has a gap.
        self.failure: Future[StateError] = Future()
        self._writes: SimpleQueue[_Write | None] = SimpleQueue()
        self._own = threading.local()
        self._connections: list[sqlite3.Connection] = []
        self._writer: sqlite3.Connection | None = None
        self._is_closed = False
        self._gate = threading.Lock()  # orders writes against closing
        try:
            with self.guarded():
                self._prepare()
                writer = self._writer = self._connect("rw")
                writer.execute("PRAGMA journal_mode = WAL")
                writer.execute("PRAGMA synchronous = FULL")
                writer.execute("PRAGMA fullfsync = ON")
                writer.execute(f"PRAGMA journal_size_limit = {8 << 20}")
        except StateError:
            self._disconnect()
            raise
        self._threads = [threading.Thread(target=self._write_all, args=[writer], daemon=True)]
        if folder.database.stat().st_size > _CHECKED_FIRST_BYTES:
            self._threads.append(threading.Thread(target=self._check_meanwhile, daemon=True))
        for thread in self._threads:
            thread.start()

    def read(self, query: str, values: Sequence[object] = ()) -> list[Any]:
        return list(self.scan(query, values))

    def scan(self, query: str, values: Sequence[object] = ()) -> Iterator[Any]:
        with self.guarded():
            if not hasattr(self._own, "reader"):
                self._own.reader = self._connect("ro")
            with closing(self._own.reader.execute(query, values)) as rows:
                yield from rows

    def write(self, change: Callable[[sqlite3.Connection], _T]) -> Future[_T]:
        """Changes are made in order, and the future is done once this one is on the disk.

        Those that gather during one commit share the next.
        """
        future: Future[_T] = Future()
        future.set_running_or_notify_cancel()
        with self._gate:
            if self._is_closed:
                future.set_exception(StateError(_CLOSED))
            else:
                self._writes.put((change, future))
        return future

    def change(self, statement: str, values: Sequence[object] = ()) -> Future[int]:
        """Gives the number of rows changed."""
        return self.write(lambda connection: connection.execute(statement, values).rowcount)

    def close(self) -> None:
        """Finishes the writes that are waiting."""
        with self._gate:
            self._is_closed = True
            self._writes.put(None)
        for thread in self._threads:
            thread.join()
        self._disconnect()

    def damaged(self, finding: object) -> StateError:
        return self._fail(
            f"the state in {self.folder.path} is damaged ({finding}). To keep a copy of it as it is"
            " and carry on with all that can still be read, run:"
            f" neartime serve --salvage --state {shlex.quote(str(self.folder.path))}"
        )

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Turns what goes wrong with the state's files into a `StateError`."""
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            was_cut_off = self._is_closed and isinstance(error, sqlite3.ProgrammingError)
            if was_cut_off or code == sqlite3.SQLITE_INTERRUPT:
                raise StateError(_CLOSED) from None
            if code in _DAMAGE or code == sqlite3.SQLITE_ERROR or isinstance(error, ValueError):
                raise self.damaged(error) from None
            raise self._fail(f"can't use the state in {self.folder.path}: {error}") from None

    def _prepare(self) -> None:
        path = self.folder.database
        if not path.exists():
            if log_of(path).exists():
                raise self.damaged(f"{path.name} is missing")
            shutil.rmtree(self.folder.output, ignore_errors=True)
            write_private(path, empty_database())
        if path.stat().st_size == 0:
            raise self.damaged(f"{path.name} is empty")
        ((version,),) = self.read("PRAGMA user_version")
        if version > FORMAT:
            raise self._fail(
                f"the state in {self.folder.path} has format {version}, and this release reads up"
                f" to {FORMAT}; upgrade Neartime, or choose another folder with --state"
            )
        if version < 1:
            raise self.damaged(f"{path.name} has no format number")
        if path.stat().st_size <= _CHECKED_FIRST_BYTES:
            self._check("integrity_check")

    def _check(self, pragma: str) -> None:
        with self.guarded(), closing(self._connect("ro")) as connection:
            connection.set_progress_handler(lambda: self._is_closed, 100_000)
            (finding,) = connection.execute(f"PRAGMA {pragma}(1)").fetchone()
        if finding != "ok":
            raise self.damaged(finding.rpartition("\n")[2])

    def _check_meanwhile(self) -> None:
        with suppress(StateError):  # `failure` has it
            self._check("quick_check")

    def _connect(self, mode: str) -> sqlite3.Connection:
        uri = f"{self.folder.database.as_uri()}?mode={mode}"
        connection = sqlite3.connect(
            uri, timeout=_BUSY_SECONDS, uri=True, isolation_level=None, check_same_thread=False
        )
        self._connections.append(connection)
        # Each thread has its own, and each commit empties it. The system caches the file anyway.
        connection.execute("PRAGMA cache_size = 16" if mode == "ro" else "PRAGMA cache_size = 128")
        return connection

    def _disconnect(self) -> None:
        # The writer goes last, because only the last to close folds the log into the file.
        for connection in sorted(self._connections, key=lambda each: each is self._writer):
            connection.close()

    def _write_all(self, connection: sqlite3.Connection) -> None:
        while True:
            batch = [self._writes.get()]
            batch += [self._writes.get() for _ in range(self._writes.qsize())]
            self._commit(connection, list(filter(None, batch)))
            if None in batch:
                return

    def _commit(self, connection: sqlite3.Connection, writes: list[_Write]) -> None:
        try:
            if self.failure.done():
                raise self.failure.result()
            with self.guarded(), connection:
                connection.execute("BEGIN IMMEDIATE")
                results = [change(connection) for change, _ in writes]
        except Exception as error:
            failure = self._fail(f"the state in {self.folder.path} can't be written: {error!r}")
            for _, future in writes:
                future.set_exception(StateError(str(failure)))
        else:
            for (_, future), result in zip(writes, results, strict=True):
                future.set_result(result)

    def _fail(self, message: str) -> StateError:
        """Returns the first failure, of which any later one is a consequence."""
        with suppress(InvalidStateError):
            self.failure.set_result(StateError(message))
        return self.failure.result()


@contextmanager
def open_state(folder: StateFolder) -> Iterator[Database]:
    """Hold the folder, clear away what a crash left in it, and open its database."""
    with folder.held(), closing(Database(folder)) as database:
        shutil.rmtree(folder.scratch, ignore_errors=True)
        with database.guarded():
            for needed in (folder.scratch, folder.output):
                needed.mkdir(0o700, exist_ok=True)
        try:
            yield database
        finally:
            shutil.rmtree(folder.scratch, ignore_errors=True)

"""Backing a data directory up to one file, and making a new one from that.

A backup is a zip of `pg_dump`'s SQL and of the files that lie beside the database.
"""

import gzip
import os
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import psycopg

from context_broker.backends.embedded_postgres import (
    EmbeddedPostgres,
    client,
    copy_cluster,
    serving_url,
)
from context_broker.core.errors import InvalidInput, Unavailable
from context_broker.db import namespace
from context_broker.db.database import Database
from context_broker.db.pool import DatabaseSettings
from context_broker.db.schema import migrate
from context_broker.erasure.replay import Replay
from context_broker.runtime.local import embedded, locked, open_broker

DUMP = "database.sql"
BESIDE = ("operator.key", "config.yml", "audit.jsonl")
COUNTED = ("tenants", "conversations", "messages", "facts", "documents")
_FIRST_WORDS, _LAST_WORDS = b"-- PostgreSQL database dump", b"-- PostgreSQL database dump complete"
_PIECE_BYTES = 1 << 20


def back_up(data_dir: Path, file: Path) -> None:
    """From one snapshot, which holds every write that had committed."""
    if not (data_dir / "postgres/PG_VERSION").exists():
        raise InvalidInput(f"{data_dir} holds no database. Name the broker's --data-dir.")
    if file.exists():
        raise InvalidInput(f"{file} exists already. Choose another name, or delete it.")
    if not file.parent.is_dir():
        raise InvalidInput(f"There is no folder {file.parent}.")
    with ExitStack() as stack:
        draft = Path(stack.enter_context(_scratch(file.parent))) / DUMP
        url = serving_url(data_dir / "postgres") or stack.enter_context(embedded(data_dir)).url
        _write(url, data_dir, draft)
        draft.rename(file)


def _write(url: str, data_dir: Path, file: Path) -> None:
    file.touch(mode=0o600)
    with file.open("wb") as output:
        with ZipFile(output, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as zip_:
            with (
                zip_.open(DUMP, "w", force_zip64=True) as sql,
                _running("pg_dump", url, "--no-owner", "--no-acl") as (_, dumped),
            ):
                shutil.copyfileobj(dumped, sql)
            for name in BESIDE:
                if (data_dir / name).exists():
                    zip_.write(data_dir / name, name)
        output.flush()
        os.fsync(output.fileno())


def restore(
    source: Path, data_dir: Path, config: Path | None, later: Sequence[Path], users: Sequence[str]
) -> dict[str, Any]:
    """All is done in a draft, which takes the database's name last."""
    for path in (source, *later):
        path.stat()
    with locked(data_dir):
        if (data_dir / "postgres").exists():
            raise InvalidInput(f"{data_dir} has a database already. Restore to a new --data-dir.")
        for left in data_dir.glob(".unfinished-*"):  # By a restore that was killed.
            shutil.rmtree(left)
        with _scratch(data_dir) as name:
            with _loaded(source, draft := Path(name)) as url:
                settings = (each / "config.yml" for each in (data_dir, draft))
                config = config or next(filter(Path.exists, settings), None)
                report = _erase(url, draft, config, later, users)
                with psycopg.connect(url, autocommit=True) as connection:
                    namespace.enter(connection)
                    connection.execute("ANALYZE")
                    for table in COUNTED:
                        [(report[table],)] = connection.execute(f"SELECT count(*) FROM {table}")
            for each in filter(lambda each: (draft / each).exists(), (*BESIDE, "postgres")):
                if (data_dir / each).exists():
                    report["warnings"].append(f"Kept {data_dir / each}, in place of the backup's.")
                else:
                    (draft / each).rename(data_dir / each)
    return report


def _erase(
    url: str, draft: Path, config: Path | None, later: Sequence[Path], users: Sequence[str]
) -> dict[str, Any]:
    if not (later or users):
        return {"erased": {}, "warnings": []}
    with open_broker(draft, config, url, is_idle=True) as broker:
        replay = Replay(broker.services)
        for source in later:
            with (
                _scratch(draft) as name,
                _loaded(source, Path(name)) as later_url,
                closing(Database(later_url, DatabaseSettings())) as db,
            ):
                replay.follow(db)
        for user in users:
            replay.erase_user(user)
    return {"erased": +replay.erased, "warnings": replay.warnings}


@contextmanager
def _loaded(source: Path, draft: Path) -> Iterator[str]:
    """The URL of a migrated database in `draft`, made from a backup that is left as it was."""
    with ExitStack() as stack:
        try:
            file = _dumped(source, draft) if source.is_dir() else source
            sql = stack.enter_context(_checked(file, draft))
            stack.callback((postgres := EmbeddedPostgres(draft / "postgres")).stop)
            command = ["psql", postgres.url, "-Xq", "-vON_ERROR_STOP=1", "-vVERBOSITY=terse"]
            with _running(*command, "-o", os.devnull) as (fed, _), suppress(BrokenPipeError), fed:
                shutil.copyfileobj(sql, fed)
        except (BadZipFile, gzip.BadGzipFile, EOFError, zlib.error, NotImplementedError):
            raise InvalidInput(f"{source} is damaged or cut short.") from None
        except Unavailable as error:
            raise InvalidInput(f"{source} does not load. {error.message}") from None
        with psycopg.connect(postgres.url) as connection:
            namespace.enter(connection)
            if not namespace.is_installed(connection):
                raise InvalidInput(f"{source} is not a dump of a broker's database.")
        migrate(postgres.url)
        yield postgres.url


def _dumped(data_dir: Path, draft: Path) -> Path:
    """A backup of a data directory. Dumping it reads every row, and so finds damage."""
    if not (cluster := data_dir / "postgres").is_dir():
        raise InvalidInput(f"{data_dir} is not a data directory: it has no postgres/.")
    with ExitStack() as stack:
        if not (url := serving_url(cluster)):
            copy = Path(stack.enter_context(_scratch(draft))) / "postgres"
            copy_cluster(cluster, copy)
            stack.callback((postgres := EmbeddedPostgres(copy)).stop)
            url = postgres.url
        _write(url, data_dir, file := draft / "backup.zip")
    return file


@contextmanager
def _checked(file: Path, draft: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    """Its SQL, once all of it is known to be there. Its other files go to `draft`."""
    with ExitStack() as stack:
        sql: IO[bytes] | gzip.GzipFile = stack.enter_context(raw := file.open("rb"))
        if raw.peek().startswith(b"\x1f\x8b"):
            sql = stack.enter_context(gzip.open(raw))
        elif raw.peek().startswith(b"PK"):
            zip_ = stack.enter_context(ZipFile(raw))
            if any(each.flag_bits & 1 for each in zip_.infolist()) or zip_.testzip():
                raise BadZipFile
            for name in {*BESIDE} & {*zip_.namelist()}:
                (draft / name).touch(mode=0o600)
                zip_.extract(name, draft)
            sql = stack.enter_context(zip_.open(DUMP)) if DUMP in zip_.namelist() else raw
        if _FIRST_WORDS not in (tail := sql.read(100)):
            raise InvalidInput(
                f"{file} is neither a backup nor a plain SQL dump. Unpack an archive of a data "
                "directory first. What `export` wrote is for `context-broker import`."
            )
        while piece := sql.read(_PIECE_BYTES):
            tail = (tail + piece)[-500:]
        if _LAST_WORDS not in tail:
            raise EOFError
        sql.seek(0)
        yield sql


@contextmanager
def _running(program: str, url: str, *options: str) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """One of PostgreSQL's programs, as its input and output."""
    with tempfile.TemporaryFile() as errors:
        with subprocess.Popen(
            [client(program), "--dbname", url, *options],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env={"LC_ALL": "C"},
        ) as process:
            assert process.stdin and process.stdout
            yield process.stdin, process.stdout
        if process.returncode:
            errors.seek(0)
            raise Unavailable(f"{program} failed: {errors.read(500).decode(errors='replace')}")


def _scratch(parent: Path) -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix=".unfinished-", dir=parent)

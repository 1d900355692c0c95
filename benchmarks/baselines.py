"""The least that a route could do, served the way that the broker is."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse, Response
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool

from benchmarks.client import Client
from context_broker.models.local import LocalEmbedder
from context_broker.models.settings import Endpoint

BARE_TABLES = """
    CREATE TABLE bare (id bigserial PRIMARY KEY, role text, content text);
    CREATE TABLE copied (id bigserial PRIMARY KEY, role text, content text);
    CREATE INDEX ON copied USING gin (to_tsvector('english', content));
    CREATE TABLE searched (
        id bigserial PRIMARY KEY, owner text, content text,
        words tsvector GENERATED ALWAYS AS (to_tsvector('english', content)) STORED
    );
    CREATE INDEX ON searched (owner);
    CREATE INDEX ON searched USING gin (words)
"""
_SEARCH = """
    SELECT id, content
    FROM searched, CAST(replace(plainto_tsquery('english', %(query)s)::text, '&', '|') AS tsquery) q
    WHERE owner = %(owner)s AND words @@ q
    ORDER BY ts_rank(words, q) DESC LIMIT 10
"""


def serve(listener: socket.socket, database_url: str) -> None:
    app, embedder = FastAPI(), cache(lambda: LocalEmbedder("embeddings", Endpoint(), None))
    pool = ConnectionPool(database_url, open=bool(database_url), kwargs={"autocommit": True})

    @app.post("/v1/tools/embed")
    def embed(body: dict[str, Any]) -> int:
        return len(embedder().embed([body["query"]], "query")[0])

    @app.post("/v1/tools/commit")
    def commit(body: dict[str, Any]) -> dict[str, Any]:
        with pool.connection() as connection:
            sql = "INSERT INTO bare (role, content) VALUES (%(role)s, %(content)s) RETURNING id"
            return {"id": connection.execute(sql, body).fetchall()[0][0]}

    @app.post("/v1/tools/rows")
    def rows(body: dict[str, Any]) -> Response:
        with pool.connection() as connection:
            sql = "SELECT id, role, content FROM bare ORDER BY id DESC LIMIT %(count)s"
            found = connection.cursor(row_factory=dict_row).execute(sql, body).fetchall()
        return JSONResponse(found)

    @app.post("/v1/tools/copy")
    def copy(body: dict[str, Any]) -> dict[str, Any]:
        sql = "COPY searched (owner, content) FROM STDIN"
        with pool.connection() as connection, connection.cursor().copy(sql) as copying:
            for text in body["texts"]:
                copying.write_row((body["owner"], text))
        return {}

    @app.post("/v1/tools/search")
    def search(body: dict[str, Any]) -> Response:
        embed(body)
        with pool.connection() as connection:
            return JSONResponse(connection.execute(_SEARCH, body).fetchall())

    @app.post("/v1/tools/delete")
    def delete(body: dict[str, Any]) -> int:
        with pool.connection() as connection:
            return connection.execute("DELETE FROM searched WHERE owner = %(owner)s", body).rowcount

    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=600)).run([listener])


@contextmanager
def bare_routes(database_url: str = "") -> Iterator[Client]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", __name__, str(listener.fileno()), database_url]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield Client(f"http://127.0.0.1:{listener.getsockname()[1]}")
            finally:
                process.terminate()


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2])

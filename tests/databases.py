"""SQLite, DuckDB and a PostgreSQL server of our own, which load a frame and run a query."""

import csv
import glob
import io
import os
import secrets
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import polars as pl
import pytest

_TYPES = {
    pl.String: "TEXT",
    pl.Int64: "BIGINT",
    pl.Float64: "DOUBLE PRECISION",
    pl.Boolean: "BOOLEAN",
    pl.Date: "DATE",
    pl.Datetime: "TIMESTAMP",
}


def quoted(text, mark='"'):
    return mark + text.replace(mark, 2 * mark) + mark


def _cell(value):
    if value is None or isinstance(value, bool):
        return {None: "NULL"}.get(value, str(value))
    return quoted(str(value), "'")


def _loading(frame, table):
    columns = (f"{quoted(name)} {_TYPES[kind.base_type()]}" for name, kind in frame.schema.items())
    rows = (f"({', '.join(map(_cell, row))})" for row in frame.rows())
    return [
        f"CREATE TEMPORARY TABLE {quoted(table)} ({', '.join(columns)})",
        f"INSERT INTO {quoted(table)} VALUES {', '.join(rows)}",
    ]


def _embedded(connection, frame, query, table):
    with closing(connection):
        for statement in _loading(frame, table):
            connection.execute(statement)
        cursor = connection.execute(query)
        names = [column[0] for column in cursor.description]
        return pl.DataFrame(cursor.fetchall(), names, orient="row", infer_schema_length=None)


def in_sqlite(frame, query, table="data"):
    return _embedded(sqlite3.connect(":memory:"), frame, query, table)


def in_duckdb(frame, query, table="data"):
    offline = {"autoinstall_known_extensions": False}
    return _embedded(duckdb.connect(config=offline), frame, query, table)


@contextmanager
def postgresql():
    """A function like those above. The server listens on loopback alone, and has a password."""
    if not os.environ.get("SEPARATRIX_POSTGRESQL"):
        pytest.skip("SEPARATRIX_POSTGRESQL=1 starts a server for this")
    folders = [*sorted(glob.glob("/usr/lib/postgresql/*/bin")), os.environ["PATH"]]
    programs = Path(shutil.which("initdb", path=os.pathsep.join(folders))).parent
    user, password = "nobody" if os.geteuid() == 0 else None, secrets.token_hex()  # root is refused
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)

        def manage(program, *words):
            command = [programs / program, "-D", "data", *words]
            subprocess.run(command, cwd=folder, user=user, check=True, capture_output=True)

        def in_postgresql(frame, query, table="data"):
            address = f"postgresql://tester@127.0.0.1:{port}/postgres?client_encoding=utf8"
            command = [programs / "psql", address, "-qX", "--csv", "-v", "ON_ERROR_STOP=1"]
            script = ";\n".join([*_loading(frame, table), query]).encode()
            done = subprocess.run(
                command, input=script, env={"PGPASSWORD": password}, capture_output=True
            )
            assert not done.returncode, done.stderr.decode()
            names = next(csv.reader(io.StringIO(done.stdout.decode())))
            return pl.read_csv(done.stdout, new_columns=names, infer_schema_length=None)

        login = "-U", "tester", "-A", "scram-sha-256", "--pwfile", "password"
        manage("initdb", *login, "-E", "UTF8", "--no-locale", "--no-sync")
        settings = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        manage("pg_ctl", "-w", "-l", "log", "-o", settings, "start")
        try:
            yield in_postgresql
        finally:
            manage("pg_ctl", "-w", "-m", "immediate", "stop")

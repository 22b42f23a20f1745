"""Every job's state, and each change that it can go through. It runs nothing itself."""

import logging
import secrets
import shutil
import sqlite3
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from ct2serve.errors import (
    CallerLeft,
    Ct2serveError,
    NotFound,
    Overloaded,
    StorageFull,
    StorageUnavailable,
    TooLarge,
)
from ct2serve.workflows.data_folder import FULL, Store, storage_errors
from ct2serve.workflows.jobs.files import JobFiles, Role
from ct2serve.workflows.jobs.model import Claim, Failure, Job, Status, Summary

log = logging.getLogger(__name__)

MAX_CRASHES = 2
# A job with a crash against it waits until its runner has lived this long. Whatever else is
# killing the server then has its chance first, and the job is not blamed for it.
PROBATION_S = 10
# A run or an upload that is silent for this long was on a Ray replica that died.
SILENCE_S = 60
# An upload must leave this much of the disk for the results of earlier ones.
_MARGIN_BYTES = 64 * 2**20
_CRASHED = Failure(
    "The server stopped twice while it ran this job alone, so the job is not tried again.",
    "server_crashed",
    500,
)
_JOB = TypeAdapter(Job)


class Limits(NamedTuple):
    jobs: int
    size: int


@dataclass
class _Upload:
    owner: str
    size: int
    heard_at: float


class JobStore(Store):
    NAME = "jobs"
    MIGRATIONS = (
        """
        CREATE TABLE jobs (
            id TEXT PRIMARY KEY,
            owner TEXT NOT NULL,
            status TEXT NOT NULL,
            finished_at REAL,
            size INTEGER NOT NULL,  -- of its files and parts
            position REAL NOT NULL DEFAULT 0,  -- the furthest that any run has come
            runner TEXT,
            token TEXT UNIQUE,
            has_advanced INTEGER NOT NULL DEFAULT 0,  -- in this run
            is_suspect INTEGER NOT NULL DEFAULT 0,
            crashes INTEGER NOT NULL DEFAULT 0,
            job TEXT NOT NULL
        );
        CREATE INDEX jobs_by_status ON jobs (status, owner);
        CREATE INDEX jobs_by_end ON jobs (finished_at);
        CREATE TABLE options (
            id TEXT PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
            options TEXT NOT NULL
        );
        CREATE TABLE parts (
            id TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
            number INTEGER NOT NULL,
            text_end INTEGER NOT NULL,
            text TEXT NOT NULL,
            content BLOB NOT NULL,
            PRIMARY KEY (id, number)
        )
        """,
    )

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._files = JobFiles(folder / "files")
        self._uploads: dict[str, _Upload] = {}
        # By token. The runs of a server that died are not here, so the first `tend` finds them.
        self._heard_at: dict[str, float] = {}
        self._ended = Summary().ended
        rows = self._db.execute(
            "SELECT id, IIF(status = 'done', 'result', 'input') FROM jobs "
            "WHERE status IN ('queued', 'running', 'done')"
        )
        self._files.keep_only([(job_id, role) for job_id, role in rows])

    def close(self) -> None:
        with suppress(Ct2serveError), self.transaction() as db:
            for token in self._heard_at:
                self._requeue(db, "token", token)
        super().close()

    # For callers

    def begin_upload(self, owner: str, size: int, limits: Limits) -> str:
        """Sets room aside, and gives the job's id. `write_upload` and `add` follow."""
        if size > limits.size:
            raise TooLarge(f"server.max_jobs_size is {limits.size} bytes.", param="file")
        with self.transaction() as db:
            count, used = db.execute(
                "SELECT TOTAL(owner = ? AND status != 'cancelled'), TOTAL(size) FROM jobs", [owner]
            ).fetchone()
            arriving = sum(upload.size for upload in self._uploads.values()) + size
            if count + sum(one.owner == owner for one in self._uploads.values()) >= limits.jobs:
                raise Overloaded(
                    f"The limit of {limits.jobs} jobs is reached. Delete those that have ended.",
                    retry_after_s=10,
                )
            if used + arriving > limits.size:
                raise StorageFull(
                    f"Jobs may take {limits.size} bytes in all, and this one does not fit now. "
                    "Delete those that have ended."
                )
            if shutil.disk_usage(self._folder).free < arriving + _MARGIN_BYTES:
                raise StorageFull(FULL)
            job_id = secrets.token_hex(16)
            self._uploads[job_id] = _Upload(owner, size, time.monotonic())
            return job_id

    def write_upload(self, job_id: str, offset: int, data: bytes) -> None:
        self._upload(job_id).heard_at = time.monotonic()
        with storage_errors():
            self._files.write(job_id, "input", offset, data)

    def abandon_upload(self, job_id: str) -> None:
        with self.transaction():
            if self._uploads.pop(job_id, None):
                self._files.remove(job_id)

    def add(self, job: Job, options: str) -> None:
        with storage_errors():
            self._files.sync(job.id, "input")
        with self._lock:
            with self.transaction() as db:
                upload = self._upload(job.id)
                db.execute(
                    "INSERT INTO jobs (id, owner, status, size, job) VALUES (?, ?, ?, ?, ?)",
                    [job.id, upload.owner, job.status, upload.size + len(options), _encode(job)],
                )
                db.execute("INSERT INTO options VALUES (?, ?)", [job.id, options])
            del self._uploads[job.id]

    def get(self, job_id: str, owner: str) -> Job:
        with self.transaction() as db:
            found = _jobs(db, "id = ? AND owner = ?", job_id, owner)
        if not found:
            raise no_such_job()
        return found[0]

    def owned_by(self, owner: str) -> list[Job]:
        with self.transaction() as db:
            return _jobs(db, "owner = ? ORDER BY rowid DESC", owner)

    def summary(self) -> Summary:
        with self.transaction() as db:
            summary = Summary(ended=dict(self._ended))
            query = "SELECT status, COUNT(*), SUM(size) FROM jobs GROUP BY status"
            for status, count, size in db.execute(query):
                summary.on_record[status] = count
                summary.size += size
            for oldest in _jobs(db, "status = 'queued' ORDER BY rowid LIMIT 1"):
                summary.oldest_queued_s = max(0, time.time() - oldest.created_at)
            return summary

    def text(self, job_id: str, start: int, most: int) -> str:
        """Up to `most` characters of the text so far."""
        with self.transaction() as db:
            rows = db.execute(
                "SELECT text, text_end FROM parts WHERE id = ? AND text_end > ? ORDER BY number",
                [job_id, start],
            )
            found = ""
            for text, end in rows:
                found += text[max(0, len(text) - (end - start)) :]
                if len(found) >= most:
                    break
            rows.close()
            return found[:most]

    def delete(self, job_id: str, owner: str, limits: Limits) -> Job:
        """An unfinished job stays on record as cancelled, for whoever is polling it."""
        with self.transaction() as db:
            job = self.get(job_id, owner)
            self._files.remove(job_id)  # First, since a full disk has no room for the rest.
            if job.has_ended:
                db.execute("DELETE FROM jobs WHERE id = ?", [job_id])
                return job
            job = self._end(db, job, "cancelled")
            db.execute(
                "DELETE FROM jobs WHERE id IN (SELECT id FROM jobs WHERE status = 'cancelled' "
                "AND owner = ? ORDER BY finished_at DESC LIMIT -1 OFFSET ?)",
                [owner, limits.jobs],
            )
            return job

    def file_size(self, job_id: str, role: Role) -> int:
        with storage_errors(), suppress(FileNotFoundError):
            return self._files.size(job_id, role)
        raise _no_file()

    def read_file(self, job_id: str, role: Role, offset: int, size: int) -> bytes:
        with storage_errors(), suppress(FileNotFoundError):
            return self._files.read(job_id, role, offset, size)
        raise _no_file()

    # For runners

    def tend(self, tokens: list[str], lifetime_s: float) -> list[str]:
        """A runner's sign of life. It also clears up, and tells which of its runs may go on."""
        with self.transaction() as db:
            now = time.monotonic()
            expired = "finished_at <= ?", [time.time() - lifetime_s]
            for (job_id,) in db.execute(f"SELECT id FROM jobs WHERE {expired[0]}", expired[1]):
                self._files.remove(job_id)
            db.execute(f"DELETE FROM jobs WHERE {expired[0]}", expired[1])
            running = db.execute("SELECT * FROM jobs WHERE status = 'running'").fetchall()
            heard = self._heard_at | dict.fromkeys(tokens, now)
            self._heard_at = {
                token: heard[token]
                for token in (row["token"] for row in running)
                if token in heard and now - heard[token] < SILENCE_S
            }
            for row in running:
                if row["token"] not in self._heard_at:
                    is_alone = sum(other["runner"] == row["runner"] for other in running) == 1
                    self._after_crash(db, row, is_blamed=is_alone and not row["has_advanced"])
            for job_id, upload in list(self._uploads.items()):
                if now - upload.heard_at > 10 * SILENCE_S:
                    self.abandon_upload(job_id)
            return [token for token in tokens if token in self._heard_at]

    def claim(self, runner: str, runner_age_s: float) -> Claim | None:
        """The oldest job of the key with the fewest running. A suspect has its runner to itself."""
        with self.transaction() as db:
            running, suspects = db.execute(
                "SELECT COUNT(*), TOTAL(is_suspect) FROM jobs "
                "WHERE status = 'running' AND runner = ?",
                [runner],
            ).fetchone()
            row = db.execute(
                "SELECT job, is_suspect FROM jobs AS own WHERE status = 'queued' "
                "AND (crashes = 0 OR ?) ORDER BY "
                "(SELECT COUNT(*) FROM jobs WHERE status = 'running' AND owner = own.owner), rowid",
                [runner_age_s >= PROBATION_S],
            ).fetchone()
            if not row or suspects or (running and row["is_suspect"]):
                return None
            job, token = _JOB.validate_json(row["job"]), secrets.token_hex(8)
            job = replace(job, status="running", started_at=job.started_at or time.time())
            _put(db, job, runner=runner, token=token, has_advanced=False)
            (options,) = db.execute("SELECT options FROM options WHERE id = ?", [job.id]).fetchone()
            self._heard_at[token] = time.monotonic()
            return Claim(token, job, options)

    def release(self, runner: str) -> None:
        """For an orderly stop, which counts against no job."""
        with self.transaction() as db:
            self._requeue(db, "runner", runner)

    def read_part(self, job_id: str, number: int) -> bytes | None:
        with self.transaction() as db:
            query = "SELECT content FROM parts WHERE id = ? AND number = ?"
            row = db.execute(query, [job_id, number]).fetchone()
            return bytes(row[0]) if row else None

    def save_part(
        self,
        token: str,
        number: int,
        content: bytes,
        text: str,
        position: float,
        changes: dict[str, Any],
    ) -> None:
        """Replaces this part and all later ones. `changes` are fields of the Job."""
        with self.transaction() as db:
            job = _running(db, token)
            db.execute("DELETE FROM parts WHERE id = ? AND number >= ?", [job.id, number])
            query = "SELECT text_end FROM parts WHERE id = ? AND number = ?"
            (start,) = db.execute(query, [job.id, number - 1]).fetchone() or (0,)
            end = start + len(text)
            db.execute(
                "INSERT INTO parts VALUES (?, ?, ?, ?, ?)", [job.id, number, end, text, content]
            )
            _put(db, replace(job, text_length=end, **changes))
            db.execute(
                "UPDATE jobs SET position = ?1, size = size + ?2, has_advanced = 1, "
                "is_suspect = 0, crashes = 0 WHERE id = ?3 AND position < ?1",
                [position, len(content) + len(text.encode()), job.id],
            )

    def write_result(self, token: str, offset: int, data: bytes) -> None:
        with self.transaction() as db:
            self._files.write(_running(db, token).id, "result", offset, data)

    def finish(self, token: str, changes: dict[str, Any]) -> None:
        with self._lock:
            with self.transaction() as db:
                job = _running(db, token)
                self._files.sync(job.id, "result")
                self._end(db, replace(job, progress=1.0, **changes), "done")
            with storage_errors():
                self._files.remove(job.id, "input")

    def fail(self, token: str, failure: Failure) -> None:
        with self.transaction() as db:
            self._end(db, replace(_running(db, token), error=failure), "failed")

    def _upload(self, job_id: str) -> _Upload:
        if upload := self._uploads.get(job_id):
            return upload
        raise StorageUnavailable("The job store restarted during the upload. Send it again.")

    def _requeue(self, db: sqlite3.Connection, column: str, value: str) -> None:
        for job in _jobs(db, f"status = 'running' AND {column} = ?", value):
            _put(db, replace(job, status="queued"), token=None)

    def _after_crash(self, db: sqlite3.Connection, row: sqlite3.Row, *, is_blamed: bool) -> None:
        """Any job that was running is a suspect. One that ran alone and got nowhere is blamed."""
        job, crashes = _JOB.validate_json(row["job"]), row["crashes"] + is_blamed
        if crashes >= MAX_CRASHES:
            log.error("Job %s has failed: the server stopped twice while it ran.", job.id[:8])
            self._end(db, replace(job, error=_CRASHED), "failed")
        else:
            _put(db, replace(job, status="queued"), token=None, is_suspect=True, crashes=crashes)

    def _end(self, db: sqlite3.Connection, job: Job, status: Status) -> Job:
        """Keeps the result of a done job, and the text so far of any that was not cancelled."""
        job = replace(job, status=status, finished_at=time.time())
        db.execute("DELETE FROM options WHERE id = ?", [job.id])
        db.execute("UPDATE parts SET content = x'' WHERE id = ?", [job.id])
        if status == "cancelled":
            db.execute("DELETE FROM parts WHERE id = ?", [job.id])
            job = replace(job, text_length=0)
        query = "SELECT TOTAL(LENGTH(CAST(text AS BLOB))) FROM parts WHERE id = ?"
        (size,) = db.execute(query, [job.id]).fetchone()
        if status == "done":
            size += self._files.size(job.id, "result")
        else:
            self._files.remove(job.id)
        _put(db, job, token=None, size=int(size))
        self._ended[status] += 1
        return job


def no_such_job() -> NotFound:
    return NotFound("There is no such job. It may have expired or been deleted.")


def _no_file() -> NotFound:
    return NotFound("The job's file has been removed.")


def _encode(job: Job) -> str:
    return _JOB.dump_json(job).decode()


def _jobs(db: sqlite3.Connection, condition: str, *values: str) -> list[Job]:
    rows = db.execute(f"SELECT job FROM jobs WHERE {condition}", values).fetchall()
    return [_JOB.validate_json(row["job"]) for row in rows]


def _running(db: sqlite3.Connection, token: str) -> Job:
    if found := _jobs(db, "token = ?", token):
        return found[0]
    raise CallerLeft("The job was cancelled, or is back in the queue.")


def _put(db: sqlite3.Connection, job: Job, **columns: object) -> None:
    columns |= {"job": _encode(job), "status": job.status, "finished_at": job.finished_at}
    assignments = ", ".join(f"{name} = ?" for name in columns)
    db.execute(f"UPDATE jobs SET {assignments} WHERE id = ?", [*columns.values(), job.id])

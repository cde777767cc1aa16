"""Weights and checkpoints that several machines share, on S3 or in a mounted folder."""

import logging
import shutil
import threading
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import fsspec

from tuneloop.base.errors import Invalid, RequestError, Unavailable
from tuneloop.store import checksums
from tuneloop.store.artifacts import Artifacts, StagedAdapter, is_full, translate_disk_errors
from tuneloop.store.fsync import sync, sync_files_in

_CHECKPOINT = "checkpoint.safetensors"
# Whoever needs the storage tries again by itself, and meanwhile says why it waits.
_S3_CLIENT = {"connect_timeout": 3, "read_timeout": 20, "retries": {"total_max_attempts": 1}}

log = logging.getLogger(__name__)


class Bucket(Artifacts):
    """The local folders are copies. An adapter is stored under its digest, so that no writer can change another's."""

    def __init__(self, url: str, copies: Path) -> None:
        super().__init__(copies)
        address = urlsplit(url)
        if address.scheme == "s3" and address.netloc and "@" not in address.netloc:
            self._files, self._top = fsspec.url_to_fs(
                url, skip_instance_cache=True, use_listings_cache=False, config_kwargs=_S3_CLIENT
            )
            self._files.retries = 2
        elif address.scheme in ("", "file") and not address.netloc and address.path.startswith("/"):
            self._files, self._top = fsspec.url_to_fs(url, auto_mkdir=True)
        else:
            raise Invalid("artifacts_url must be s3://BUCKET/PREFIX, with no credentials in it, or an absolute path.")
        self._url, self._is_s3 = url, address.scheme == "s3"
        self._fetching: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._shared: dict[str, int] = {}

    def stage(self, training_id: str, folder: Path) -> StagedAdapter:
        staged = super().stage(training_id, folder)
        with self._translate_errors():
            for file in folder.iterdir():
                self._files.put_file(str(file), f"{self._stored(training_id, staged.digest)}/{file.name}")
            if not self._is_s3:
                stored = Path(self._stored(training_id, staged.digest))
                sync_files_in(stored)
                for parent in stored.parents[:2]:
                    sync(parent)
        return staged

    def holds(self, training_id: str, digest: str) -> bool:
        try:
            with self._downloaded(training_id, digest):
                return True
        except Unavailable as error:
            if error.code != "WEIGHTS_DAMAGED":
                raise
            return False

    def share_checkpoints(self, training_id: str) -> None:
        file = self.checkpoints(training_id) / _CHECKPOINT
        with self._translate_errors(), suppress(FileNotFoundError):
            if (written := file.stat().st_mtime_ns) != self._shared.get(training_id):
                self._shared[training_id] = written  # One that fails is not worth a second wait.
                self._files.put_file(str(file), self._checkpoint(training_id))

    def fetch_checkpoints(self, training_id: str) -> None:
        file = self.checkpoints(training_id) / _CHECKPOINT
        with translate_disk_errors():
            file.parent.mkdir(parents=True, exist_ok=True)
        with self._translate_errors():
            if not file.exists() and self._files.exists(self._checkpoint(training_id)):
                self._files.get_file(self._checkpoint(training_id), str(file))
                self._shared[training_id] = file.stat().st_mtime_ns

    def delete_checkpoints(self, training_id: str) -> None:
        super().delete_checkpoints(training_id)
        try:
            self._remove(f"{self._top}/{training_id}/checkpoints")
        except Unavailable as error:
            log.error("A checkpoint could not be deleted, and goes with its training's weights. %s", error.message)

    def training_ids(self) -> list[str]:
        with self._translate_errors():
            try:
                return [name.rpartition("/")[2] for name in self._files.ls(self._top, detail=False)]
            except FileNotFoundError:
                if self._is_s3:  # A prefix exists only while something is under it, but its bucket must.
                    self._files.ls(self._top.partition("/")[0])
                return []

    def drop_copy(self, training_id: str) -> None:
        super().drop_copy(training_id)
        shutil.rmtree(self.root / training_id, ignore_errors=True)

    def delete(self, training_id: str) -> None:
        self.drop_copy(training_id)
        self._remove(f"{self._top}/{training_id}")
        super().delete(training_id)

    def _make_ready(self, training_id: str, digest: str) -> None:
        with self._fetching[training_id]:
            try:
                self._verify(training_id, digest)
            except Unavailable:
                with self._downloaded(training_id, digest) as folder:
                    self.adopt(training_id, StagedAdapter(folder, digest, 0))

    @contextmanager
    def _downloaded(self, training_id: str, digest: str) -> Iterator[Path]:
        folder = self.root / training_id / uuid.uuid4().hex
        try:
            with translate_disk_errors():
                folder.mkdir(parents=True)
            with self._translate_errors():
                for name, info in self._files.find(self._stored(training_id, digest), detail=True).items():
                    if info["size"]:  # Some servers list an emptied folder as if it were a file.
                        self._files.get_file(name, str(folder / Path(name).name))
            checksums.verify(folder, digest)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _remove(self, top: str) -> None:
        with self._translate_errors(), suppress(FileNotFoundError):
            self._files.rm(top, recursive=True)
            # s3fs passes over each key that a bulk delete was refused for.
            if any(info["size"] for info in self._files.find(top, detail=True).values()):
                message = f"{self._url} did not delete {top}. Check the permission to delete, and any object lock."
                raise Unavailable(message, "STORAGE_UNAVAILABLE")

    def _stored(self, training_id: str, digest: str) -> str:
        return f"{self._top}/{training_id}/adapter-{digest[:16]}"

    def _checkpoint(self, training_id: str) -> str:
        return f"{self._top}/{training_id}/checkpoints/{_CHECKPOINT}"

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        with translate_disk_errors():
            try:
                yield
            except Exception as error:  # Those of S3's client, and of its HTTP library, share no other class.
                if isinstance(error, RequestError) or is_full(error):
                    raise
                cause = f"{type(error).__name__}: {error}"[:200]
                message = f"{self._url} cannot be used ({cause}). Check the storage, its bucket and its credentials."
                raise Unavailable(message, "STORAGE_UNAVAILABLE") from None

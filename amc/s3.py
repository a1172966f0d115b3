"""Objects in S3, through its outages.

boto3 is used rather than Arrow because it follows a bucket to its region, writes on a condition, and sends an
object in one request, which a server discards if it is cut short.
"""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import boto3
import botocore
import tenacity
from boto3.exceptions import Boto3Error, RetriesExceededError
from botocore import exceptions
from botocore.config import Config

from amc import cluster
from amc.errors import StorageError
from amc.system.console import note
from amc.system.signals import interruption

PATIENCE_SECONDS = 15 * 60.0
_BRIEF_SECONDS = 3.0
_UNANSWERED = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.CredentialRetrievalError,
    RetriesExceededError,
)
_ABSENT = ("404", "NoSuchKey")
_CONDITION_FAILED = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


@dataclass
class _Server:
    """What this process has seen of one endpoint."""

    answered: bool = False
    down_since: float | None = None
    told: bool = False

    @property
    def down_seconds(self) -> float:
        since = self.down_since
        return 0 if since is None else time.monotonic() - since


_servers: defaultdict[str | None, _Server] = defaultdict(_Server)
_guards: dict[str, Callable[[], None]] = {}
_lock = threading.Lock()


@dataclass(frozen=True)
class Prefix:
    """The objects under `location`. What goes wrong is a `StorageError`, or `FileNotFoundError` for a missing one."""

    location: str
    endpoint: str | None
    region: str | None
    patient: bool | None
    """Whether to wait out an outage. None: only once the server has answered, since its address may be wrong."""

    def names(self) -> list[str]:
        bucket, prefix = self._address("").values()

        def listing(client: Any) -> list[str]:
            pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix, Delimiter="/")
            return [key for key in pages.search("[Contents[].Key, CommonPrefixes[].Prefix][]") if key]

        return sorted({key.removeprefix(prefix).rstrip("/") for key in self._request("list", "", listing)} - {""})

    def stat(self, name: str) -> tuple[int, int] | None:
        """The size, and the time of writing in nanoseconds."""
        try:
            head = self._request("read", name, lambda client: client.head_object(**self._address(name)))
        except FileNotFoundError:
            return None
        return head["ContentLength"], int(head["LastModified"].timestamp()) * 10**9

    def read(self, name: str) -> tuple[bytes, str]:
        """The content and its version."""

        def get(client: Any) -> tuple[bytes, str]:
            response = client.get_object(**self._address(name))
            return response["Body"].read(), response["ETag"]

        return self._request("read", name, get)

    def download(self, name: str, target: Path) -> None:
        self._request("read", name, lambda client: client.download_file(**self._address(name), Filename=str(target)))

    def write(self, name: str, content: bytes) -> None:
        self._change("write", name, lambda client: client.put_object(**self._address(name), Body=content))

    def delete(self, name: str) -> None:
        self._change("delete", name, lambda client: client.delete_object(**self._address(name)))

    def swap(self, name: str, content: bytes, version: str | None) -> bool:
        """Write only if the object still has this `version` or, with None, does not exist."""

        def put(client: Any) -> bool:
            condition = {"IfMatch": version} if version else {"IfNoneMatch": "*"}
            try:
                client.put_object(**self._address(name), Body=content, **condition)
            except exceptions.ClientError as error:
                if _code(error) not in _CONDITION_FAILED:
                    raise
                return False
            return True

        return self._request("write", name, put)

    @contextmanager
    def guarded(self, check: Callable[[], None]) -> Iterator[None]:
        """Within it, `check` comes before each of this process's attempts to write or delete here."""
        _guards[f"{self.location}/"] = check
        try:
            yield
        finally:
            _guards.pop(f"{self.location}/", None)

    def _address(self, name: str) -> dict[str, str]:
        bucket, _, key = f"{self.location}/{name}".removeprefix("s3://").partition("/")
        return {"Bucket": bucket, "Key": key}

    def _change(self, verb: str, name: str, call: Callable[[Any], object]) -> None:
        def checked(client: Any) -> None:
            for location, check in list(_guards.items()):
                if f"{self.location}/".startswith(location):
                    check()
            call(client)

        self._request(verb, name, checked)

    def _request[T](self, verb: str, name: str, call: Callable[[Any], T]) -> T:
        server, failure = _servers[self.endpoint], f"Cannot {verb} {self.location}/{name}"
        interrupted = interruption()

        def attempt() -> T:
            if interrupted.is_set() and server.down_seconds > _BRIEF_SECONDS:
                raise StorageError(f"{failure}: S3 does not answer.")
            asked = time.monotonic()
            try:
                result = call(_client(self.endpoint, self.region))
            except (exceptions.ClientError, *_UNANSWERED) as error:
                server.answered |= isinstance(error, exceptions.ClientError)
                if _transient(error):
                    server.down_since = server.down_since or asked
                else:
                    _note_answer(server)
                raise
            _note_answer(server)
            return result

        def gives_up(_: object) -> bool:
            patient = server.answered if self.patient is None else self.patient
            return server.down_seconds > (PATIENCE_SECONDS if patient else _BRIEF_SECONDS)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_transient),
            stop=gives_up,
            wait=tenacity.wait_random_exponential(0.1, max=2),
            before_sleep=lambda _: _note_outage(server),
            reraise=True,
        )
        try:
            return retrying(attempt)
        except (exceptions.ClientError, exceptions.BotoCoreError, Boto3Error) as error:
            if _code(error) in _ABSENT:
                raise FileNotFoundError(f"{self.location}/{name} does not exist.") from None
            raise StorageError(
                f"{failure}: {str(error).rstrip('.')}. {_fix(error, server)}, then run the same command again."
            ) from None


def _code(error: BaseException) -> str | None:
    return error.response["Error"].get("Code") if isinstance(error, exceptions.ClientError) else None


def _transient(error: BaseException) -> bool:
    if isinstance(error, exceptions.ClientError):
        status = error.response["ResponseMetadata"].get("HTTPStatusCode")
        return status in (408, 429, 500, 502, 503, 504) or _code(error) == "RequestTimeout"
    return isinstance(error, _UNANSWERED)


def _fix(error: BaseException, server: _Server) -> str:
    if _transient(error):
        return f"S3 has not answered for {server.down_seconds:.0f} s. Check the network and AWS_ENDPOINT_URL"
    if _code(error) == "NoSuchBucket" or isinstance(error, exceptions.ParamValidationError):
        return "Check the bucket's name"
    return "Check this machine's credentials and their rights to the bucket"


def _note_outage(server: _Server) -> None:
    with _lock:
        if server.down_seconds > _BRIEF_SECONDS and not (server.told or interruption().is_set()):
            server.told = True
            note(f"S3 does not answer. Waiting for it, for up to {PATIENCE_SECONDS / 60:.0f} minutes.")


def _note_answer(server: _Server) -> None:
    with _lock:
        if server.told:
            note(f"S3 answers again, after {server.down_seconds:.0f} s.")
        server.answered, server.down_since, server.told = True, None, False


def _client(endpoint: str | None, region: str | None) -> Any:
    """Only a cluster's machines ask the metadata address for an instance's role, unless the user says otherwise."""
    alone = "AWS_EC2_METADATA_DISABLED" not in os.environ and not cluster.in_use()
    with _lock:
        return _connect(endpoint, region, alone)


@cache
def _connect(endpoint: str | None, region: str | None, alone: bool) -> Any:
    core = botocore.session.get_session()
    if alone:
        core.get_component("credential_provider").remove("iam-role")
    config = Config(
        connect_timeout=5,
        read_timeout=10,
        retries={"total_max_attempts": 1},
        request_checksum_calculation="when_required",  # Not every server knows the newer checksums.
        signature_version=None if core.get_credentials() else botocore.UNSIGNED,  # A public bucket needs no keys.
    )
    try:
        return boto3.Session(botocore_session=core).client("s3", region, endpoint_url=endpoint, config=config)
    except ValueError as error:
        raise StorageError(f"{error}. Check AWS_REGION and AWS_ENDPOINT_URL.") from None

"""An S3 prefix as a store. Endpoint and credentials come from boto3's standard chain."""

import os
import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import batched
from typing import TYPE_CHECKING, Any, BinaryIO, cast, override

import boto3
import botocore.session
from botocore import exceptions
from botocore.config import Config
from botocore.loaders import Loader, create_loader
from urllib3.exceptions import SSLError

from shardline.errors import AccessError, ShardlineError, TransientError
from shardline.storage.base import Data, ObjectInfo, Store
from shardline.storage.ranges import PartsReader, RangeReader
from shardline.threads import ahead

if TYPE_CHECKING:
    import pyarrow as pa
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_s3.type_defs import CompletedPartTypeDef, GetObjectOutputTypeDef

PART_BYTES = 16 << 20
_PARTS_AT_ONCE = 4
_MOST_PARTS = 10_000
_RECEIVED_AT_ONCE = 256 << 10
_ATTEMPTS = 6
_KEYS_PER_DELETE = 1000
_KEY_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_ABSENT = {"NoSuchKey", "404"}
_OVERTAKEN = {"PreconditionFailed", "NoSuchKey"}
# 409: another request to the key was in flight. It may have been a delete, or have failed too, so nothing is settled.
_CONFLICT = {"ConditionalRequestConflict", "OperationAborted"}
# botocore wraps urllib3's other errors in a body, but not those of TLS.
_BROKEN_BODY = (
    exceptions.ResponseStreamingError,
    exceptions.IncompleteReadError,
    exceptions.ReadTimeoutError,
    SSLError,
)
_PASSING = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.CredentialRetrievalError, *_BROKEN_BODY)
# Faults that pass, but come with no status, or with one below 500.
_PASSING_CODES = {
    *_CONFLICT,
    *("InternalError", "ServiceUnavailable", "SlowDown", "ThrottlingException", "KMS.ThrottlingException"),
    *("RequestTimeout", "IncompleteBody", "NoSuchUpload", "ExpiredToken", "TokenRefreshRequired"),
    "400",  # a reply to HEAD has no body, so this is all that is seen of an expired token
}
_FIXES = {
    "NoSuchBucket": "Create the bucket or correct the URI.",
    "InvalidObjectState": "The object is archived. Restore it, and keep lifecycle rules from archiving files in use.",
    "RequestTimeTooSkewed": "Set this machine's clock.",
    "KeyTooLongError": "A key may have 1,024 bytes. Shorten the URI.",
    "PermanentRedirect": "Set AWS_DEFAULT_REGION to the bucket's region, and check AWS_ENDPOINT_URL.",
    "AuthorizationHeaderMalformed": "Set AWS_DEFAULT_REGION to the bucket's region.",
    "NotImplemented": "This server lacks a part of S3, such as conditional writes. Use another server.",
    "AccessDenied": (
        "Check the URI, the credentials and their rights. Without s3:ListBucket, an absent file gets this answer too."
    ),
}


@cache
def _models(search_path: str | None) -> Loader:
    """Parsing S3's description is most of what a client costs, and a forked child can use its parent's."""
    return create_loader(search_path)


@cache
def _client(process_id: int, settings: frozenset[tuple[str, str]]) -> S3Client:
    """One client a process, since a forked child must not share its parent's sockets."""
    config = Config(
        retries={"mode": "standard", "total_max_attempts": _ATTEMPTS},
        connect_timeout=10,
        max_pool_connections=32,
        # Not every S3 server handles boto3's checksums, and each stored file has a hash of its own.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    # boto3 reads this process's own variables by itself. Any others come from an Airflow connection.
    own = {name: value for name, value in settings if os.environ.get(name) != value}
    keys = [dict(settings).get(name) for name in _KEY_VARIABLES] if own.keys() & _KEY_VARIABLES else [None] * 3
    core = botocore.session.get_session()
    core.register_component("data_loader", _models(core.get_config_variable("data_path")))
    session = boto3.Session(keys[0], keys[1], keys[2], own.get("AWS_DEFAULT_REGION"), core)
    return session.client(
        "s3", endpoint_url=own.get("AWS_ENDPOINT_URL_S3"), verify=own.get("AWS_CA_BUNDLE"), config=config
    )


class S3Store(Store):
    remote = True

    def __init__(self, root: str, environment: Mapping[str, str]) -> None:
        self.root = root.rstrip("/")
        self._bucket, _, path = self.root.removeprefix("s3://").partition("/")
        self._prefix = f"{path}/" if path else ""
        self._settings = frozenset(item for item in environment.items() if item[0].startswith("AWS_"))

    @property
    def _s3(self) -> S3Client:
        with self._explained("reach", ""):
            return _client(os.getpid(), self._settings)

    @override
    def list(self, prefix: str = "") -> Iterator[ObjectInfo]:
        pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=self._prefix + prefix)
        with self._explained("list", prefix):
            for page in pages:
                for item in page.get("Contents", []):
                    if not item["Key"].endswith("/"):  # consoles make such keys to stand for folders
                        yield ObjectInfo(item["Key"].removeprefix(self._prefix), item["Size"], item["ETag"].strip('"'))

    @override
    @contextmanager
    def open(self, entry: ObjectInfo) -> Iterator[BinaryIO]:
        yield cast(BinaryIO, RangeReader(partial(self._read_range, entry), entry.size))

    def _read_range(self, entry: ObjectInfo, start: int, stop: int) -> pa.Buffer:
        with self._explained("read", entry.key):
            try:
                data = self._get(entry.key, _in_buffer, Range=f"bytes={start}-{stop - 1}", IfMatch=f'"{entry.pin}"')
            except exceptions.ClientError as error:
                if _code(error) in {*_ABSENT, "PreconditionFailed", "InvalidRange"}:
                    raise self.changed(entry.key) from error
                raise
        if len(data) != stop - start:
            raise TransientError(f"Cannot read {self.uri(entry.key)}: the server ignored the range. Check any proxy.")
        return data

    @override
    def read_tagged(self, key: str) -> tuple[bytes, str] | None:
        with self._explained("read", key), _ignoring(_ABSENT):
            return self._get(key, lambda reply: (reply["Body"].read(), reply["ETag"]))
        return None

    @override
    def read_large(self, key: str) -> Data | None:
        with self._explained("read", key), _ignoring(_ABSENT):
            return self._get(key, _in_buffer)
        return None

    def _get[T](
        self, key: str, receive: Callable[[GetObjectOutputTypeDef], T], attempts: int = _ATTEMPTS, **conditions: Any
    ) -> T:
        reply = self._s3.get_object(Bucket=self._bucket, Key=self._prefix + key, **conditions)
        try:
            return receive(reply)
        except _BROKEN_BODY:  # boto3 retries requests, but not a body that breaks off
            if attempts == 1:
                raise
            return self._get(key, receive, attempts - 1, **conditions)

    @override
    def exists(self, key: str) -> bool:
        with self._explained("read", key), _ignoring(_ABSENT):
            self._s3.head_object(Bucket=self._bucket, Key=self._prefix + key)
            return True
        return False

    @override
    def write(self, key: str, *parts: Data, durable: bool = True) -> None:
        # Not boto3's transfer manager, which would copy the bytes twice and start threads for the smallest file.
        target: dict[str, Any] = {"Bucket": self._bucket, "Key": self._prefix + key}
        with self._explained("write", key):
            if (size := sum(map(len, parts))) <= PART_BYTES:
                self._s3.put_object(**target, Body=cast(BinaryIO, PartsReader(parts, 0, size)))
            else:
                self._write_in_parts(target, parts, size)

    def _write_in_parts(self, target: dict[str, Any], parts: Sequence[Data], size: int) -> None:
        s3, step = self._s3, max(PART_BYTES, -(-size // _MOST_PARTS))
        upload: dict[str, Any] = target | {"UploadId": s3.create_multipart_upload(**target)["UploadId"]}

        def send(start: int) -> CompletedPartTypeDef:
            number, body = start // step + 1, cast(BinaryIO, PartsReader(parts, start, start + step))
            return {"PartNumber": number, "ETag": s3.upload_part(**upload, PartNumber=number, Body=body)["ETag"]}

        try:
            sent = list(ahead(send, range(0, size, step), _PARTS_AT_ONCE))
            s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": sent})
        except BaseException:
            with suppress(Exception):  # the first failure is the one to tell
                s3.abort_multipart_upload(**upload)
            raise

    @override
    def swap(self, key: str, data: bytes, tag: str | None) -> bool:
        condition: dict[str, Any] = {"IfNoneMatch": "*"} if tag is None else {"IfMatch": tag}
        with self._explained("write", key), _ignoring(_OVERTAKEN):
            for attempt in range(1, _ATTEMPTS + 1):
                with _ignoring(_CONFLICT if attempt < _ATTEMPTS else set()):
                    self._s3.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=data, **condition)
                    return True
                time.sleep(random.uniform(0, 0.05 * 2**attempt))
        return False

    @override
    def delete(self, keys: Iterable[str]) -> None:
        for some in batched(keys, _KEYS_PER_DELETE, strict=False):
            batch: Any = [{"Key": self._prefix + key} for key in some]
            with self._explained("delete below", ""):
                reply = self._s3.delete_objects(Bucket=self._bucket, Delete={"Objects": batch, "Quiet": True})
            for failure in reply.get("Errors", []):
                if failure["Code"] not in _ABSENT:  # some servers report what S3 passes over
                    raise _explain_answer(f"Cannot delete s3://{self._bucket}/{failure['Key']}", failure["Code"])

    @contextmanager
    def _explained(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except (exceptions.BotoCoreError, exceptions.ClientError, SSLError) as error:
            raise _explain(f"Cannot {verb} {self.uri(key)}", error) from error


def _in_buffer(reply: GetObjectOutputTypeDef) -> pa.Buffer:
    """A body in Arrow's pool, which reuses pages where `bytes` would fault in new ones."""
    import pyarrow as pa

    body = reply["Body"]
    if "ContentLength" not in reply:  # a proxy may send it in chunks
        return pa.py_buffer(body.read())
    view, filled = memoryview(pa.allocate_buffer(reply["ContentLength"])).cast("B"), 0
    while piece := body.read(_RECEIVED_AT_ONCE):  # which raises if the body ends early
        view[filled : filled + len(piece)] = piece
        filled += len(piece)
    return pa.py_buffer(view.toreadonly())  # as a mapped file is, or kernels would be compiled for both


def _code(error: exceptions.ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


@contextmanager
def _ignoring(codes: set[str]) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        if _code(error) not in codes:
            raise


def _explain(problem: str, error: Exception) -> ShardlineError:
    if isinstance(error, _PASSING):
        return TransientError(f"{problem}: {error}. Check the network and AWS_ENDPOINT_URL, then run again.")
    if not isinstance(error, exceptions.ClientError):
        return AccessError(
            f"{problem}: {error}. Check the URI, and set the usual AWS variables, a profile or airflow.conn_id."
        )
    return _explain_answer(problem, _code(error), error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def _explain_answer(problem: str, code: str, status: int = 0) -> ShardlineError:
    # Only the code is shown: some servers repeat the access key in their message.
    answer = f"{problem}: the server answered {code}."
    if code not in _FIXES and (status >= 500 or status in (408, 429) or code in _PASSING_CODES):
        return TransientError(f"{answer} Run again.")
    return AccessError(f"{answer} {_FIXES.get(code, 'Check the credentials and their rights.')}")

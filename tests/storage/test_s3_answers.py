"""Answers that AWS gives and the test servers do not."""

import copy
import io
import os
from collections import Counter
from contextlib import ExitStack

import boto3
import pytest
from botocore.response import StreamingBody
from urllib3.exceptions import SSLError

from shardline.catalog.verifying import problems_of
from shardline.errors import AccessError, TransientError
from shardline.storage import open_store
from tests.support import servers
from tests.support.project import Project, make_rows


def error(status, code):
    return status, f"<Error><Code>{code}</Code></Error>"


def not_deleted(code):
    return 200, f"<DeleteResult><Error><Key>key</Key><Code>{code}</Code></Error></DeleteResult>"


@pytest.fixture
def answer_with(bucket, s3_endpoint, monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    with ExitStack() as stack:
        yield lambda interfere: monkeypatch.setenv(
            "AWS_ENDPOINT_URL", stack.enter_context(servers.proxy(s3_endpoint, interfere))[0]
        )


def test_a_conflict_does_not_pass_for_a_file_that_exists(tmp_path, bucket, answer_with):
    tries = Counter()

    def conflict_once(method, path):
        tries[method, path] += 1
        if method == "PUT" and "/versions/" in path and tries[method, path] == 1:
            return error(409, "ConditionalRequestConflict")
        return None

    answer_with(conflict_once)
    project = Project(tmp_path, out=f"{bucket}/out")
    project.write("a.csv", make_rows(40)).build()
    assert not list(problems_of(project.version()))


def test_a_conflict_that_lasts_is_a_passing_fault(bucket, answer_with):
    answer_with(lambda *_: error(409, "ConditionalRequestConflict"))
    with pytest.raises(TransientError, match="ConditionalRequestConflict"):
        open_store(bucket).swap("key", b"x", None)


@pytest.mark.parametrize(
    ("status", "code", "kind", "advice"),
    [
        (503, "SlowDown", TransientError, "Run again"),
        (400, "KMS.ThrottlingException", TransientError, "Run again"),
        (400, "ExpiredToken", TransientError, "Run again"),
        (501, "NotImplemented", AccessError, "another server"),
        (403, "RequestTimeTooSkewed", AccessError, "clock"),
        (403, "AccessDenied", AccessError, "ListBucket"),
    ],
)
def test_an_answer_is_retried_or_names_its_fix(bucket, answer_with, status, code, kind, advice):
    answer_with(lambda *_: error(status, code))
    store = open_store(bucket)
    for request in (lambda: store.read("key"), lambda: store.write("key", b"x"), lambda: list(store.list())):
        with pytest.raises(kind, match=f"{code}.*{advice}"):
            request()


def test_an_expired_token_is_a_passing_fault_on_head_too(bucket, answer_with):
    answer_with(lambda *_: (400, ""))
    with pytest.raises(TransientError):
        open_store(bucket).exists("key")


@pytest.mark.parametrize(("code", "kind"), [("InternalError", TransientError), ("AccessDenied", AccessError)])
def test_a_delete_can_fail_inside_a_reply_of_200(bucket, answer_with, code, kind):
    answer_with(lambda *_: not_deleted(code))
    with pytest.raises(kind, match=f"/key.*{code}"):
        open_store(bucket).delete(["key"])


def test_an_archived_object_is_called_so(bucket):
    boto3.client("s3").put_object(Bucket=bucket.removeprefix("s3://"), Key="key", Body=b"x", StorageClass="GLACIER")
    store = open_store(bucket)
    with store.open(next(store.list())) as file, pytest.raises(AccessError, match="archived"):
        file.read()


def test_a_body_that_breaks_in_tls_is_read_again(bucket, monkeypatch):
    (store := open_store(bucket)).write("key", b"content")
    faults, read = [SSLError("bad record mac")] * 7, StreamingBody.read

    def faulty_read(body):
        if faults:
            raise faults.pop()
        return read(body)

    monkeypatch.setattr(StreamingBody, "read", faulty_read)
    with pytest.raises(TransientError, match="bad record mac"):
        store.read("key")
    assert store.read("key") == b"content"


def test_settings_are_followed_after_a_library_has_replaced_the_environment(bucket, answer_with, monkeypatch):
    monkeypatch.setattr(os, "environ", copy.deepcopy(os.environ))
    assert open_store(bucket).read("key") is None
    answer_with(lambda *_: error(403, "AccessDenied"))
    with pytest.raises(AccessError):
        open_store(bucket).read("key")


def test_a_part_is_sent_again_whole_and_a_failed_upload_leaves_nothing(bucket, answer_with, monkeypatch):
    monkeypatch.setattr("shardline.storage.s3.PART_BYTES", 5 << 20)
    data, faults = os.urandom((5 << 20) + 9), [error(403, "AccessDenied"), "refuse"]
    answer_with(lambda _, path: faults.pop() if faults and "partNumber=2" in path else None)
    with pytest.raises(AccessError):
        open_store(bucket).write("key", data)
    assert "Uploads" not in boto3.client("s3").list_multipart_uploads(Bucket=bucket.removeprefix("s3://"))
    faults.append("refuse")
    open_store(bucket).write("key", data)
    assert open_store(bucket).read("key") == data


def test_a_large_body_that_ends_early_is_never_taken_for_whole(bucket, monkeypatch):
    (store := open_store(bucket)).write("key", b"content")
    initialize = StreamingBody.__init__
    monkeypatch.setattr(StreamingBody, "__init__", lambda body, _, size: initialize(body, io.BytesIO(b"con"), size))
    with pytest.raises(TransientError):
        store.read_large("key")

"""An Airflow connection as the environment of a stage, so that no secret passes through XCom or a command line."""

import os

from shardline.errors import SpecError


def stage_environment(conn_id: str | None) -> dict[str, str]:
    environment = dict(os.environ)
    if conn_id is None:
        return environment
    from airflow.providers.amazon.aws.hooks.s3 import S3Hook
    from airflow.sdk import BaseHook
    from airflow.sdk.exceptions import AirflowNotFoundException

    try:
        BaseHook.get_connection(conn_id)  # the S3 hook would fall back to other credentials if it is missing
    except AirflowNotFoundException:
        raise SpecError(
            f"Airflow has no connection {conn_id!r}. Add it under Admin, Connections, or correct airflow.conn_id."
        ) from None
    hook = S3Hook(aws_conn_id=conn_id)
    given = {
        "AWS_ENDPOINT_URL_S3": hook.conn_config.get_service_endpoint_url("s3"),
        "AWS_DEFAULT_REGION": hook.conn_config.region_name,
        "AWS_CA_BUNDLE": hook.conn_config.verify if isinstance(hook.conn_config.verify, str) else None,
    }
    # A connection that names no identity leaves the standard chain, which can refresh its own credentials.
    if hook.conn_config.aws_access_key_id or hook.conn_config.role_arn or hook.conn_config.profile_name:
        keys = hook.get_credentials()
        for inherited in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"):
            environment.pop(inherited, None)
        given |= {
            "AWS_ACCESS_KEY_ID": keys.access_key,
            "AWS_SECRET_ACCESS_KEY": keys.secret_key,
            "AWS_SESSION_TOKEN": keys.token,
        }
    return environment | {name: value for name, value in given.items() if value}

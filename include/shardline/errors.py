"""Failures that users see as one message. Each names the thing at fault, the cause and the fix."""

# From sysexits.h. The Airflow operators retry every failure but the first.
EXIT_PERMANENT = 65
EXIT_TRANSIENT = 75


class ShardlineError(Exception):
    """Running again will not help until someone changes something."""

    exit_code = EXIT_PERMANENT


class SpecError(ShardlineError):
    """The spec is wrong, or does not fit this dataset or machine."""


class InputError(ShardlineError):
    """The raw files cannot be used as they are."""


class GateError(ShardlineError):
    """The data was read, and judged unfit to publish."""


class DatasetError(ShardlineError):
    """A published dataset is absent, damaged or too new to read."""


class AccessError(ShardlineError):
    """Storage refused the request."""


class TransientError(ShardlineError):
    """A passing fault: the same run may succeed when tried again."""

    exit_code = EXIT_TRANSIENT

"""The base of everything stored as JSON, and the hash that keys it."""

import hashlib

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"


def key_of(*parts: object) -> str:
    """A 128-bit name for the given values, which may be models or anything JSON holds."""
    return hashlib.sha256(to_json(parts)).hexdigest()[:32]

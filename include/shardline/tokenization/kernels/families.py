"""The families of tokenizers. Each is a type of `Tables`, so a kernel is compiled with one family's steps only."""

from collections.abc import Callable, Mapping
from typing import Any, cast

from numba.extending import overload

from shardline.jit.compiling import INLINED
from shardline.tokenization.kernels.layout import Tables


class WordPiece(Tables): ...


class Unigram(Tables): ...


class SentencePieceBpe(Tables): ...


class Gpt2(Tables): ...


class Llama3(Tables): ...


class O200k(Tables):
    """Tekken too."""


class DeepSeek(Tables): ...


BYTE_LEVEL = Gpt2, Llama3, O200k, DeepSeek
FAMILIES = WordPiece, Unigram, SentencePieceBpe, *BYTE_LEVEL


def by_family[F: Callable[..., Any]](steps: Mapping[type[Tables], F]) -> F:
    """A step that stands for one of these, by the type of the tables among its arguments."""

    def chosen(*arguments: Any) -> Any:
        return next(steps[type(each)] for each in arguments if isinstance(each, Tables))(*arguments)

    def compiled(*kinds: Any) -> F:
        return next(steps[kind.instance_class] for kind in kinds if getattr(kind, "instance_class", None) in steps)

    overload(chosen, INLINED, strict=False)(compiled)
    return cast(F, chosen)

"""Lists and objects in a cell: JSON, or what pandas writes for them to CSV."""

import ast
import re
import warnings
from typing import Any, override

import orjson

_STRING_OR_GAP = re.compile(
    r""" '(?:[^'\\]|\\.)*+' | "(?:[^"\\]|\\.)*+" | (?<=[])}])\s++(?=[\[{]|array\() """, re.VERBOSE
)


def parse_literal(cell: str) -> Any:
    """Read JSON or a Python literal. Raises ValueError if it is neither."""
    try:
        return orjson.loads(cell)
    except orjson.JSONDecodeError:
        if not cell.lstrip().startswith(("[", "{")):
            raise
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(_with_commas(cell.strip()), mode="eval")
        return orjson.loads(orjson.dumps(ast.literal_eval(_WithoutArrays().visit(tree))))
    except (SyntaxError, TypeError, MemoryError, RecursionError) as error:
        raise ValueError from error


def _with_commas(cell: str) -> str:
    """Put in the commas that NumPy leaves out between the items of an array."""
    return _STRING_OR_GAP.sub(lambda found: found[0] if found[0][0] in "'\"" else ", ", cell)


class _WithoutArrays(ast.NodeTransformer):
    @override
    def visit_Call(self, node: ast.Call) -> Any:
        is_array = isinstance(node.func, ast.Name) and node.func.id == "array" and node.args
        return self.visit(node.args[0]) if is_array else node

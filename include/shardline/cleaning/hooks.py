"""The user's own map and filter functions."""

import hashlib
import sys
from collections.abc import Callable
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from modulefinder import ModuleFinder
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from shardline.errors import SpecError
from shardline.spec.cleaning import Hooks


def hook_sources(hooks: Hooks) -> dict[str, str]:
    """A hash of each hook's module and of those that it imports from beside it, by name. Runs none of them."""
    sources = {}
    for hook in (*hooks.map, *hooks.filter):
        module = hook.partition(":")[0]
        invalidate_caches()
        found = PathFinder.find_spec(module.partition(".")[0], [hooks.folder or "", *sys.path])
        if found is None or found.origin is None:
            raise SpecError(
                f"clean.hooks: cannot find the module of {hook} in {hooks.folder} or on Python's path. "
                "A folder of modules needs an __init__.py."
            )
        root = Path(found.origin).parents[bool(found.submodule_search_locations)]
        # In site-packages, follow the hook's own package only.
        others = [path.stem for path in root.iterdir() if path.stem != found.name] if "-packages" in root.name else []
        finder = ModuleFinder([str(root)], excludes=others)
        try:
            finder.import_hook(module)
        except (ImportError, SyntaxError) as error:
            raise SpecError(f"clean.hooks: cannot read the module of {hook}: {error}.") from error
        for name, each in finder.modules.items():
            if path := getattr(each, "__file__", None):
                sources[name] = hashlib.sha256(Path(path).read_bytes()).hexdigest()
    return dict(sorted(sources.items()))


def load_hooks(hooks: Hooks) -> dict[str, Callable[[Any], Any]]:
    """The functions as their files now have them, never from an earlier import or a stale .pyc."""
    if not (names := (*hooks.map, *hooks.filter)):
        return {}
    for module in hook_sources(hooks):
        if module.partition(".")[0] not in ("shardline", *sys.stdlib_module_names):
            sys.modules.pop(module, None)
    if hooks.folder:
        sys.path[:] = [hooks.folder, *(path for path in sys.path if path != hooks.folder)]
    functions, usual = {}, sys.pycache_prefix
    with TemporaryDirectory() as sys.pycache_prefix:
        try:
            for hook in names:
                module, _, function = hook.partition(":")
                functions[hook] = getattr(import_module(module), function)
        except (Exception, SystemExit) as error:
            raise SpecError(f"clean.hooks: cannot load {hook}: {type(error).__name__}: {error}.") from error
        finally:
            sys.pycache_prefix = usual
    return functions

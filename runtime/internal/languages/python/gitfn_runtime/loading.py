"""Finds a function's module and handler, by Fission's rules for entry points."""

from __future__ import annotations

import importlib
import os
import re
import site
import sys
import traceback
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from types import FunctionType, ModuleType
from typing import Any, TypedDict

from . import refusals, views
from .wsgi import Exchange

# The repository's root is a package of this name, so that relative imports reach all of it.
ROOT_PACKAGE = "_repository"
IMPORTS_FLASK = re.compile(rb"\b(?:from|import)\s[\w\t ,.]*?\bflask")

BASE_PATH = [entry for entry in sys.path if entry != os.path.dirname(os.path.dirname(__file__))]
# The packages that rehearsals have imported, outside the standard library.
rehearsed: set[str] = set()


class FunctionLoadRequest(TypedDict, total=False):
    filepath: str
    functionName: str
    root: str
    dependencies: str
    env: dict[str, str]
    readOnly: bool
    rehearsal: bool


class EntryError(Exception):
    """A mistake in the entry point, where a stack would not help."""


def load(message: FunctionLoadRequest) -> tuple[Callable[[Exchange], None], str]:
    """Returns the function, and the sample that would have made its load faster, if any."""
    main = message["filepath"]
    folder = main if os.path.isdir(main) else os.path.dirname(main)
    root = message.get("root") or folder
    own = list(dict.fromkeys(filter(None, [folder, root, message.get("dependencies")])))
    os.environ.update(message.get("env") or {})
    os.chdir(folder)
    if message.get("readOnly") and not message.get("rehearsal"):
        refusals.report_writes_in(own)
    # The function's paths go after the standard library, so that a file called email.py cannot
    # hide that, but before the machine's packages.
    installed = next((i for i, entry in enumerate(BASE_PATH) if is_installed(entry)), len(BASE_PATH))
    sys.path[:] = BASE_PATH[:installed] + own + BASE_PATH[installed:]
    if message.get("dependencies"):
        site.addsitedir(message["dependencies"])  # Some packages need their .pth files.

    before = set(sys.modules) if message.get("rehearsal") else None
    wants_flask = imports_flask(main) or "root" in message and root != main and imports_flask(root)
    if rehearsed and (
        not wants_flask
        or any(name.partition(".")[0] in rehearsed for path in own for name in os.listdir(path))
    ):
        for name in [name for name in sys.modules if name.partition(".")[0] in rehearsed]:
            del sys.modules[name]

    handler = find_handler(root, main, message.get("functionName") or "")
    if wants_flask:
        try:
            importlib.import_module("flask")
        except ModuleNotFoundError:
            pass  # The import can be optional, or in code that never runs.
    function = views.adapt(handler)

    if before is not None:
        rehearsed.update(
            name for name in sys.modules.keys() - before
            if is_installed(file_of(name)) and "." not in name
        )
        for name in [name for name in sys.modules.keys() - before if file_of(name) == main]:
            del sys.modules[name]
    machines_flask = "flask" in sys.modules and not file_of("flask").startswith(tuple(own))
    return function, "with_flask.py" if machines_flask else ""


def is_installed(path: str) -> bool:
    return "/site-packages" in path or "/dist-packages" in path


def file_of(module: str) -> str:
    return getattr(sys.modules[module], "__file__", None) or ""


def imports_flask(path: str) -> bool:
    """Reads the code, since an import inside the handler comes too late to set up a request context."""
    if os.path.isfile(path):
        with open(path, "rb") as file:
            source = file.read()
        return b"flask" in source and IMPORTS_FLASK.search(source) is not None
    with os.scandir(path) as entries:
        return any(
            imports_flask(entry.path)
            for entry in entries
            if entry.is_dir(follow_symlinks=False) or entry.is_file() and entry.name.endswith(".py")
        )


def find_handler(root: str, main: str, entry: str) -> Callable[..., Any]:
    """The entry point is MODULE.FUNCTION or FUNCTION. Both default to main."""
    module_name, _, name = entry.rpartition(".")
    if name == "py":  # A file's name, with no function.
        name = ""
    if not os.path.isdir(main):
        module = run_file(root, main)
    elif os.path.isfile(file := os.path.join(main, (module_name or "main") + ".py")):
        module = run_file(root, file)
    elif module_name:
        module = importlib.import_module(module_name.replace("/", "."))
    else:
        files = [file for file in sorted(os.listdir(main)) if file.endswith(".py") and file != "__init__.py"]
        if len(files) != 1:
            raise EntryError(f"{main} has no main.py; add one, or set entrypoint to MODULE.FUNCTION")
        module = run_file(root, os.path.join(main, files[0]))

    handler: Callable[..., Any] | None = getattr(module, name or "main", None)
    if not callable(handler):
        others = [
            key for key, value in vars(module).items()
            if isinstance(value, FunctionType) and value.__module__ == module.__name__
            and not key.startswith("_")
        ]
        fix = f"set entrypoint to one of: {', '.join(others)}" if others else f"add def {name or 'main'}():"
        raise EntryError(f"{module.__file__} has no function named {name or 'main'}; {fix}")
    return handler


def run_file(root: str, file: str) -> ModuleType:
    package = ModuleSpec(ROOT_PACKAGE, None, is_package=True)
    package.submodule_search_locations = [root]
    sys.modules[ROOT_PACKAGE] = module_from_spec(package)
    parts = os.path.relpath(file, root).removesuffix(".py").replace(".", "_").split(os.sep)
    name = ".".join([ROOT_PACKAGE, *parts])
    loader = SourceFileLoader(name, file)
    spec = spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    # A helper's "import main" must find this module, and not run the file again.
    if parts[-1] not in sys.modules and getattr(find_spec(parts[-1]), "origin", None) == file:
        sys.modules[parts[-1]] = module
    exec(loader.source_to_code(loader.get_data(file), file), vars(module))
    return module


def describe(error: BaseException) -> str:
    """Describes a failed load for the user: with file and line, without our frames or importlib's."""
    if isinstance(error, EntryError):
        return str(error)
    ours = (os.path.dirname(__file__), os.path.dirname(importlib.__file__), "<frozen importlib")
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
    text = "".join(report.format())
    if isinstance(error, ModuleNotFoundError):
        text += "List a package in requirements.txt, and shared code under include."
    return text

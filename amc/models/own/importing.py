"""A user's file with the neighbours that it imports: finding them on disk, and running them from memory.

Each set of files is a package of its own, so two models may each have a `layers.py`.
"""

import ast
import builtins
import importlib
import linecache
import sys
import tokenize
import traceback
from collections.abc import Callable, Iterator, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from os.path import commonpath
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

from amc.errors import UserError

Files = dict[str, str]
"""Python text by relative path. The model's own file comes first."""

_PREFIX, _INIT = "amc_own_", "__init__.py"
_MOST_FILES = 500


def gather(path: Path) -> Files:
    """`path`, and the files near it that it imports, directly or not. Nothing is run."""
    roots, waiting, used = _roots(path), [path], {path.parent}
    texts: dict[Path, str] = {}
    while waiting:
        if (file := waiting.pop(0)) in texts:
            continue
        if len(texts) == _MOST_FILES:
            raise UserError(f"{path} imports over {_MOST_FILES} files near it. Install those as a package.")
        texts[file] = _read(file)
        for level, parts in _imports(texts[file]):
            root = next(iter(file.parents[level - 1 :]), None) if level else _home(parts[0], roots)
            if root and (found := list(_modules(root, parts, relative=bool(level)))):
                used.add(root)
                waiting += found
    top = commonpath(used)
    return {file.relative_to(top).as_posix(): text for file, text in texts.items()}


def _read(file: Path) -> str:
    try:
        with tokenize.open(file) as stream:
            return stream.read()
    except (OSError, SyntaxError, UnicodeDecodeError) as error:
        raise UserError(f"Cannot read the model's file {file}: {error}") from None


def _imports(text: str) -> Iterator[tuple[int, list[str]]]:
    """The leading dots and the parts of each name that may be a module. Those within functions count too."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except SyntaxError, ValueError:  # Running it reports that, with the line.
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((0, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = node.module.split(".") if node.module else []
            yield from ((node.level, [*parents, alias.name]) for alias in node.names)


def _roots(path: Path) -> list[Path]:
    """Where a project's imports may start: the file's folder, and those above it as far as the project goes."""
    here = Path.cwd()
    packages = next(n for n, folder in enumerate([*path.parents, None]) if not (folder and (folder / _INIT).is_file()))
    below = path.parents.index(here) if here in path.parents else 0
    return list(path.parents[: max(1, packages, below) + 1])


def _home(name: str, roots: list[Path]) -> Path | None:
    """As for a script, a module beside the file comes before an installed one. All else comes after."""
    if name in sys.stdlib_module_names or name == "amc":
        return None
    for root in roots:
        regular = (root / f"{name}.py").is_file() or (root / name / _INIT).is_file()
        if (regular and root == roots[0]) or ((regular or (root / name).is_dir()) and not _installed(name, roots)):
            return root
    return None


def _installed(name: str, besides: Sequence[Path] = ()) -> bool:
    spec = PathFinder.find_spec(name, [entry for entry in sys.path if Path(entry).resolve() not in besides])
    return name in sys.stdlib_module_names or bool(spec and spec.origin)


def _modules(folder: Path, parts: list[str], *, relative: bool) -> Iterator[Path]:
    """The files that an import runs. The last of `parts` may be a name within one of them."""
    for number, part in enumerate(parts):
        if (folder / part / _INIT).is_file():
            yield folder / part / _INIT
        elif (folder / f"{part}.py").is_file():
            yield folder / f"{part}.py"
            return
        elif not (folder / part).is_dir():
            if relative and not number and (folder / _INIT).is_file():
                yield folder / _INIT
            return
        folder /= part


class _Package(MetaPathFinder, Loader):
    def __init__(self, name: str, files: Files) -> None:
        self._name, self._files = name, files
        paths = [PurePosixPath(file) for file in files]
        self._folders = {self._dotted(folder) for path in paths for folder in path.parents}
        self._paths = {self._dotted(p.parent if p.name == _INIT else p.with_suffix("")): str(p) for p in paths}
        self._roots = [self._dotted(folder) for folder in paths[0].parents]
        self.main = next(iter(self._paths))

    def _dotted(self, path: PurePosixPath) -> str:
        return ".".join([self._name, *(part.replace(".", "-") for part in path.parts)])

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        known = name in self._paths or name in self._folders
        return ModuleSpec(name, self, is_package=name in self._folders) if known else None

    def exec_module(self, module: ModuleType) -> None:
        if path := self._paths.get(module.__name__):
            text, label = self._files[path], f"{self._name}/{path}"
            linecache.cache[label] = (len(text), None, text.splitlines(keepends=True), label)
            vars(module).update(__file__=path, __builtins__=vars(builtins) | {"__import__": self._import})
            exec(compile(text, label, "exec", dont_inherit=True), vars(module))

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """The `import` statement, as these files see it."""
        top = name.partition(".")[0]
        for root in () if level else self._roots:
            if f"{root}.{top}" in self._paths or (f"{root}.{top}" in self._folders and not _installed(top)):
                module = builtins.__import__(f"{root}.{name}", fromlist=fromlist)
                return module if fromlist else sys.modules[f"{root}.{top}"]
        return builtins.__import__(name, globals, locals, fromlist, level)


_packages: dict[str, _Package] = {}


def run(digest: str, files: Files) -> ModuleType:
    """The first file's module. It runs once in a process."""
    if digest not in _packages:
        _packages[digest] = _Package(_PREFIX + digest, files)
        sys.meta_path.insert(0, _packages[digest])
    return importlib.import_module(_packages[digest].main)


def is_users(code: Callable[..., Any]) -> bool:
    """Whether a function or class comes from such files."""
    return str(code.__module__).startswith(_PREFIX)


def last_line(frames: Sequence[traceback.FrameSummary]) -> str:
    """The innermost of the user's own lines, to follow the word `fails`. It is empty if there is none."""
    own = [frame for frame in frames if frame.filename.startswith(_PREFIX)]
    return f" in {own[-1].filename.partition('/')[2]}, line {own[-1].lineno}, `{own[-1].line}`" if own else ""


def failing_line(error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        return last_line([traceback.FrameSummary(error.filename, error.lineno, "")])
    return last_line(traceback.extract_tb(error.__traceback__))

"""Makes Python run the copy, however the project is installed and its script is named."""

import contextlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from types import ModuleType

from .links import is_inside, real_path
from .watch import Watch


def enter_the_copy(watch: Watch) -> None:
    """A shell script or a link may have led this process back to the original."""
    redirect = Redirect(watch)
    is_file = sys.argv[0] not in ("", "-", "-c", "-m") and os.path.exists(sys.argv[0])
    script = redirect.copy_of(sys.argv[0]) if is_file else None
    with contextlib.suppress(OSError):
        os.chdir(redirect.copy_of(os.getcwd()) or os.curdir)
    if script:
        arguments = list(sys.orig_argv)
        arguments[-len(sys.argv)] = script
        os.execv(sys.executable, [sys.executable, *arguments[1:]])


def install(watch: Watch) -> None:
    redirect = Redirect(watch)
    sys.path[:] = [redirect.copy_of(entry) or entry for entry in sys.path]
    sys.meta_path.insert(0, redirect)


class Redirect:
    """Corrects the other finders: some editable installs use one, and programs edit `sys.path`."""

    def __init__(self, watch: Watch) -> None:
        self.watch = watch

    def copy_of(self, path: str) -> str | None:
        real = real_path(path)
        is_copy = is_inside(real, os.path.dirname(self.watch.mirror))  # it may lie in a root
        if is_copy or not any(is_inside(real, root) for root in self.watch.roots):
            return None
        copy = self.watch.mirror + real
        return None if real_path(copy) == real else copy  # an environment is only linked

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        finders = (finder for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        if spec is None or not spec.has_location or not spec.origin:
            return spec
        copy = None if "site-packages" in spec.origin else self.copy_of(spec.origin)
        if copy is None:
            return spec
        if not os.path.exists(copy):  # the patch deletes it
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return spec_from_file_location(name, copy) or spec

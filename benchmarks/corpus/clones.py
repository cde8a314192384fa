"""The clones of public repositories, laid out as `owner+name/repo`."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.corpus.errors import SetupError
from benchmarks.corpus.git import Files, git, has_commit, read_commit

# Code, and the configuration in which devfix looks for names.
_SUFFIXES = (
    *(".py", ".pyi", ".ipynb", ".toml", ".yaml", ".yml", ".gin"),
    *(".cpp", ".cc", ".cxx", ".cu", ".h", ".hh", ".hpp", ".hxx", ".cuh"),
)


@dataclass(frozen=True, order=True)
class Snapshot:
    repo: str  # owner/name
    commit: str


@dataclass(frozen=True)
class Clones:
    folder: Path

    def _clone(self, snapshot: Snapshot) -> Path:
        return self.folder / snapshot.repo.replace("/", "+") / "repo"

    def has(self, snapshot: Snapshot) -> bool:
        return has_commit(self._clone(snapshot), snapshot.commit)

    def fetch(self, snapshot: Snapshot, remote: str) -> None:
        clone = self._clone(snapshot)
        if not clone.exists():
            clone.mkdir(parents=True)
            git(clone, "init", "--quiet", "--bare")
        pinned = f"{snapshot.commit}:refs/pinned/{snapshot.commit}"
        git(clone, "fetch", "--quiet", "--depth=1", f"{remote}/{snapshot.repo}", pinned)

    def read(self, snapshot: Snapshot) -> tuple[Files, list[str]]:
        """The files, and the paths of those that the clone lacks."""
        if not self.has(snapshot):
            raise SetupError(
                f"{self.folder} lacks {snapshot.repo} at {snapshot.commit:.8}; "
                "run `python -m benchmarks.corpus fetch`, or name another folder with --clones"
            )
        clone = self._clone(snapshot)
        return read_commit(clone, snapshot.commit, lambda path: path.lower().endswith(_SUFFIXES))

"""What the bot leaves on a forge, and the same forge set up again from a record of that."""

import os
import re
import subprocess

from tests.bot.github_mock import REPOSITORY, TOKEN
from tests.support import devfix, write_tree

# Always the same commit, since the seal in the bot's commit covers the name of its parent.
_FIXED_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (
        ("NAME", "maintainer"),
        ("EMAIL", "m@example.invalid"),
        ("DATE", "@1 +0000"),
    )
}


class Forge:
    """A checkout of the files, whose origin is the mock of GitHub."""

    def __init__(self, github, folder, files):
        self._github, self._folder = github, folder
        self._bare = github.folder / f"{REPOSITORY}.git"
        inherited = {k: v for k, v in os.environ.items() if not re.match("GIT|GH_", k)}
        self._environment = inherited | {
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_API_URL": f"{github.url}/api/v3",
            "no_proxy": "127.0.0.1",
        }
        folder.mkdir()
        self._git("init", "--bare", "--initial-branch=main", self._bare)
        self._git("init", "--initial-branch=main")
        self._git("remote", "add", "origin", f"{github.url}/{REPOSITORY}.git")
        self._push("main", files, "Work")

    def pr(self):
        return devfix(self._folder, "pr", env=self._environment, text=True)

    def offer(self):
        """The newest pull request, with its commit."""
        pull = self._github.pulls[-1]
        branch, there = pull["head"]["ref"], ("-C", self._bare)
        edited = self._git(*there, "diff", "--name-only", "main", branch).splitlines()
        return {
            "branch": branch,
            "title": pull["title"],
            "body": pull["body"],
            "message": self._git(*there, "cat-file", "commit", branch).partition("\n\n")[2],
            "edited": {path: self._git(*there, "show", f"{branch}:{path}") for path in edited},
        }

    def restore(self, offer, **fields):
        self._git("switch", "--detach")
        self._push(offer["branch"], offer["edited"], offer["message"])
        self._git("switch", "main")
        fields = {"title": offer["title"], "body": offer["body"], **fields}
        return self._github.add(offer["branch"], **fields)

    def _push(self, branch, files, message):
        write_tree(self._folder, {path: text.encode() for path, text in files.items()})
        self._git("add", "--all")
        self._git("commit", "--cleanup=verbatim", "--message", message)
        self._git("push", self._bare, f"HEAD:refs/heads/{branch}")

    def _git(self, *arguments):
        options = {"cwd": self._folder, "env": self._environment | _FIXED_IDENTITY, "text": True}
        return subprocess.check_output(["git", *arguments], stderr=subprocess.PIPE, **options)


def fix_keys(body):
    return set(re.search(r"^<!-- devfix \w+ fixes:(.*) -->$", body, re.MULTILINE)[1].split())

"""Everything that a recorded release offered still holds. See docs/compatibility.md."""

import json
from functools import cache

import pytest

from tests.bot.github_mock import GitHub
from tests.compatibility import bot, commands, fingerprints, interfaces, python_api
from tests.compatibility.comparison import breaks
from tests.support import ROOT

RECORDS = ROOT / "tests/data/compatibility"
RELEASES = sorted(folder.name for folder in RECORDS.iterdir() if folder.is_dir())
each_release = pytest.mark.parametrize("release", RELEASES)


@cache
def recorded(release, part):
    return json.loads((RECORDS / release / f"{part}.json").read_bytes())


def runs_torch(entry):
    return "{python}" in entry.get("command", "")


def each_entry(part):
    entries = [
        pytest.param(release, name, marks=[pytest.mark.slow] if runs_torch(entry) else [])
        for release in RELEASES
        for name, entry in recorded(release, part).items()
    ]
    return pytest.mark.parametrize(("release", "name"), entries)


def assert_holds(released, current):
    found = list(breaks(released, current))
    assert not found, "\n".join(found)


def test_the_first_release_is_recorded():
    assert "09a00ec" in RELEASES


@each_entry("python")
def test_the_python_api(release, name):
    assert_holds({name: recorded(release, "python")[name]}, python_api.describe([name]))


@each_release
def test_commands_flags_hooks_rules_and_the_action(release):
    assert_holds(recorded(release, "interfaces"), interfaces.describe(ROOT))


@each_entry("fingerprints")
def test_fingerprints(release, name):
    program = recorded(release, "fingerprints")[name]
    assert_holds({name: program["facts"]}, {name: fingerprints.describe(program["files"])})


@each_release
def test_every_rule_has_recorded_fingerprints(release):
    programs = recorded(release, "fingerprints").values()
    rules = {fact.split()[0] for program in programs for fact in program["facts"]}
    assert rules == set(recorded(release, "interfaces")["rules"])


@each_entry("commands")
def test_exit_codes_json_settings_and_comments(release, name, tmp_path, request, monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    scenario = recorded(release, "commands")[name]
    python = request.getfixturevalue("quick_python") if runs_torch(scenario) else ""
    assert_holds(scenario["facts"], commands.describe(scenario, tmp_path, python))


@pytest.fixture
def github(tmp_path):
    with GitHub(tmp_path / "forge") as mock:
        yield mock


@pytest.fixture
def forge(release, github, tmp_path):
    return bot.Forge(github, tmp_path / "checkout", recorded(release, "bot")["files"])


@pytest.fixture
def offer(release):
    return recorded(release, "bot")["offer"]


@each_release
def test_the_bot_uses_the_same_branch_and_keys(forge, offer):
    assert forge.pr().returncode == 0
    assert forge.offer()["branch"] == offer["branch"]
    assert bot.fix_keys(forge.offer()["body"]) >= bot.fix_keys(offer["body"])


@each_release
def test_the_bot_takes_up_its_released_pull_request(forge, github, offer):
    outdated = offer["body"].replace(" fixes:", "0 fixes:", 1)
    pull = forge.restore(offer, body=f"Above.\n\n{outdated}\n\nBelow.")
    assert forge.pr().stdout == f"Updated {pull['html_url']}\n"
    assert github.pulls == [pull]
    assert pull["body"].startswith("Above.\n\n<!-- devfix ")
    assert pull["body"].endswith(" -->\n\nBelow.")
    assert pull["body"].count("<!-- devfix ") == offer["body"].count("<!-- devfix ")


@each_release
def test_fixes_that_were_declined_stay_declined(forge, github, offer):
    pull = forge.restore(offer, state="closed")
    done = forge.pr()
    assert (done.returncode, github.pulls) == (0, [pull])
    assert f"declined in #{pull['number']}" in done.stderr

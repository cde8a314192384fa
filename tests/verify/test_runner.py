"""A run sees the project as the user would, and leaves no trace in it or on the machine."""

import os
import shlex
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest

from devfix.errors import CannotVerify
from devfix.verify import Change, Device, Runner, RunOptions, execution
from devfix.verify.change import FileEdit
from devfix.workspace import discover
from tests.support import cases, write_tree

PYTHON = shlex.quote(sys.executable)
LARGE = b"x" * (2 << 20)


def run(command, *edits, **options):
    with Runner(discover([Path()]), RunOptions(command, **options)) as each:
        return each.run(Change(edits), Device.CPU)


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def unshielded(monkeypatch):
    monkeypatch.setattr(execution, "can_shield", lambda *_: False)


@pytest.fixture
def shielded(project, tmp_path):
    if not execution.can_shield(tmp_path / "trial", [project]):
        pytest.skip("needs the right to make a mount namespace")


def test_large_files_and_folders_are_linked(project):
    write_tree(project, {"model.pt": LARGE, "small.txt": "s", "main.py": ""})
    write_tree(project, {f"images/{number}.png": "" for number in range(2001)})
    done = run("test -L model.pt && test -L images && ! test -L small.txt && wc -c < model.pt")
    assert int(done.stdout) == len(LARGE)


def test_what_lies_beside_the_project_can_be_read(project):
    write_tree(project.parent, {"data/train.csv": "rows"})
    assert run("cat ../data/train.csv").stdout == "rows"


@cases(
    {
        "overwrite": "open('model.pt', 'w').write('new'); assert open('model.pt').read() == 'new'",
        "append": "open('model.pt', 'ab').write(b'y'); assert os.path.getsize('model.pt') > 9999",
        "replace": "open('new', 'w').close(); os.replace('new', 'model.pt')",
        "copy over": "shutil.copy('main.py', 'model.pt')",
        "remove": "os.remove('model.pt'); shutil.rmtree('runs')",
        "through a link": "open('latest.pt', 'w').write('new')",
        "beside the script": "open(os.path.join(os.path.dirname(__file__), 'model.pt'), 'w')",
        "beside the project": "open('../data/old.txt', 'w'); os.mkdir('../data/out')",
        "by descriptor": "os.unlink('old.txt', dir_fd=os.open('../data', os.O_RDONLY))",
        "torch": "import torch; torch.save(1, 'model.pt'); assert torch.load('model.pt') == 1",
    }
)
def test_python_writes_stay_in_the_copy(case, project, unshielded):
    write_tree(project, {"model.pt": LARGE, "runs/a.pt": LARGE, "../data/old.txt": "old"})
    write_tree(project, {"main.py": f"import os, shutil\n{case}"})
    (project / "latest.pt").symlink_to("model.pt")
    before = snapshot(project.parent)
    done = run(f"{PYTHON} main.py")
    assert done.passed, done.stderr
    assert snapshot(project.parent) == before


@cases(
    {
        "resolved folder": "Path('outputs').resolve() / 'best.pt'",
        "resolved file": "Path('outputs/best.pt').resolve()",
        "link to a file": "os.path.realpath('latest.pt')",
        "link beside the project": "Path('../elsewhere/best.pt').resolve()",
        "as it is": "'outputs/best.pt'",
    }
)
def test_a_write_through_the_users_link_stays_in_the_copy(case, project, unshielded):
    names = ("outputs/best.pt", "latest.pt", "../scratch/best.pt", "../elsewhere/best.pt")
    reads = f"print({{open(name).read() for name in {names}}})"
    main = f"import os\nfrom pathlib import Path\nPath({case}).write_text('new')\n{reads}"
    write_tree(project, {"main.py": main, "../scratch/best.pt": "old"})
    (project / "outputs").symlink_to("../scratch")
    (project / "latest.pt").symlink_to("outputs/best.pt")
    (project.parent / "elsewhere").symlink_to("scratch")
    before = snapshot(project.parent)
    done = run(f"{PYTHON} main.py")
    assert done.stdout == "{'new'}\n", done.stderr
    assert done.files.keys() == {project.parent / "scratch/best.pt"}
    assert snapshot(project.parent) == before


def test_the_shield_covers_the_folders_that_the_project_links_to(project, shielded):
    write_tree(project, {"main.py": "", "../scratch/log.txt": "old"})
    (project / "outputs").symlink_to("../scratch")
    done = run('echo new > "$(readlink -f outputs/log.txt)"')
    assert done.written == {project.parent / "scratch/log.txt": "new\n"}
    assert (project / "outputs/log.txt").read_text() == "old"


@pytest.mark.parametrize("mounted", ["my data", "my data/train.bin"])
def test_a_volume_that_is_mounted_in_the_project_is_seen(mounted, project, shielded):
    write_tree(project, {"main.py": "", "my data/train.bin": "", "../my data/train.bin": LARGE})
    script = """if True:
        from pathlib import Path
        from devfix.verify import Change, Device, Runner, RunOptions
        from devfix.workspace import discover
        with Runner(discover([Path()]), RunOptions("wc -c < 'my data/train.bin'")) as runner:
            print(runner.run(Change(), Device.CPU).stdout)
    """
    mount = shlex.join(["mount", "--bind", f"../{mounted}", mounted])
    command = ["unshare", "-rm", "sh", "-c", f"{mount} && {PYTHON} -c {shlex.quote(script)}"]
    assert int(subprocess.check_output(command)) == len(LARGE)


def test_what_a_run_changes_outside_the_copy_is_noted(project, tmp_path):
    write_tree(tmp_path, dict.fromkeys(("deleted", "read"), ""))
    main = f"""
        import os, sqlite3, tempfile
        os.chdir({str(tmp_path)!r})
        os.remove("deleted")
        sqlite3.connect("read").execute("select 1")
        sqlite3.connect("written").execute("create table t (a)")
        tempfile.TemporaryFile()
        open(os.path.join(tempfile.mkdtemp(dir="."), "scratch"), "w")
    """
    write_tree(project, {"main.py": main})
    outside = run(f"{PYTHON} main.py").seen.outside
    assert sorted(map(os.path.basename, outside)) == ["deleted", "written"]


def test_an_absolute_path_into_the_project_is_refused(project, unshielded):
    write_tree(project, {"main.py": f"open({str(project / 'out.txt')!r}, 'w')"})
    assert "refuses to write to the project" in run(f"{PYTHON} main.py").cause
    assert not (project / "out.txt").exists()


def test_the_shield_stops_every_write(project, shielded):
    write_tree(project, {"model.pt": LARGE, "main.py": f"open({str(project / 'out')!r}, 'w')"})
    before = snapshot(project)
    assert run(f"echo new > model.pt && {PYTHON} main.py && cat model.pt").stdout == "new\n"
    assert snapshot(project) == before


def test_without_the_shield_a_write_through_a_link_is_announced(project, unshielded):
    write_tree(project, {"model.pt": LARGE})
    shown = []
    with pytest.raises(CannotVerify, match=r"model\.pt changed during a run"):
        run("echo new >> model.pt", progress=shown.append)
    assert any("cannot shield" in text for text in shown)


def test_a_working_directory_apart_from_the_project_is_copied_too(project, unshielded):
    write_tree(project, {"log.txt": "old", "../library/lib.py": ""})
    with Runner(discover([Path("../library")]), RunOptions("echo new > log.txt")) as each:
        assert each.run(Change(), Device.CPU).passed
    assert (project / "log.txt").read_text() == "old"


def test_no_run_sees_what_another_wrote(project):
    with Runner(discover([project]), RunOptions("ls; touch cache")) as each:
        assert each.repeat(each.run(Change(), Device.CPU)).stdout == ""


def test_code_that_is_edited_between_runs_gives_no_verdict(project):
    write_tree(project, {"helper.py": "a = 1"})
    with Runner(discover([project]), RunOptions("true")) as each:
        assert each.run(Change(), Device.CPU).passed
        write_tree(project, {"helper.py": "a = 12"})
        with pytest.raises(CannotVerify, match=r"helper\.py has changed"):
            each.run(Change(), Device.SIMULATED)


FINDER = """
    import sys
    from importlib.util import spec_from_file_location

    class Finder:
        def find_spec(name, path=None, target=None):
            return spec_from_file_location(name, {!r}) if name == "lib" else None

    sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("way", ["path file", "finder", "PYTHONPATH", "sys.path"])
def test_an_editable_install_imports_the_edited_code(way, project, tmp_path):
    source, environment = project / "src", tmp_path / "environment"
    insertion = f"import sys; sys.path.insert(0, {str(source)!r})\n" * (way == "sys.path")
    write_tree(project, {"main.py": insertion + "import lib.core; print(lib.core.state)"})
    write_tree(source, {"lib/__init__.py": "", "lib/core.py": "state = 'old'"})
    venv.create(environment, symlinks=True)
    installs = {
        "path file": {"lib.pth": str(source)},
        "finder": {
            "lib.pth": "import finder",
            "finder.py": FINDER.format(str(source / "lib/__init__.py")),
        },
    }
    write_tree(next(environment.glob("lib/*/site-packages")), installs.get(way, {}))
    variables = {**os.environ, "PYTHONPATH": str(source) if way == "PYTHONPATH" else ""}
    edit = FileEdit(source / "lib/core.py", b"state = 'old'", b"state = 'new'")
    done = run(f"{environment}/bin/python main.py", edit, environment=variables)
    assert done.stdout == "new\n", done.stderr


@pytest.mark.parametrize("spelling", ["'{}/main.py'", "escaped", "../link/main.py", "linked"])
def test_every_path_to_the_script_leads_to_the_edited_one(spelling, project):
    write_tree(project, {"main.py": "print('old')"})
    (project.parent / "link").symlink_to(project)
    special = {
        "escaped": f"{project}/main.py".replace(" ", "\\ "),
        "linked": f"{project.parent}/link/main.py",
    }
    edit = FileEdit(project / "main.py", b"print('old')", b"print('new')")
    assert (
        run(f"{PYTHON} {special.get(spelling, spelling.format(project))}", edit).stdout == "new\n"
    )


@pytest.mark.parametrize("line", ["{0} -u '{1}/main.py' -x", "cd '{1}' && {0} -m main"])
def test_a_shell_script_that_names_the_project(line, project):
    write_tree(project, {"main.py": "print('old')", "go.sh": line.format(PYTHON, project)})
    edit = FileEdit(project / "main.py", b"print('old')", b"print('new')")
    assert run("sh go.sh", edit).stdout == "new\n"


def test_the_environment_can_be_replaced(project, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "secret")
    without = {name: value for name, value in os.environ.items() if name != "SOME_TOKEN"}
    assert "secret" in run("env").stdout
    assert "secret" not in run("env", environment=without).stdout


def test_a_command_that_reads_its_input_does_not_wait(project):
    assert run("cat").passed


DAEMON = """
    import subprocess, sys, time
    child = subprocess.Popen(["sleep", "300"], start_new_session=True)
    with open(sys.argv[1], "w") as file:
        file.write(f"{child.pid}\\n")
    time.sleep(int(sys.argv[2]))
"""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(pid_file):
    try:
        os.kill(int(pid_file.read_text()), 0)
    except ProcessLookupError:
        return False
    return True


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands over orphans")
def test_an_orphan_is_ended_with_the_run(project, tmp_path):
    write_tree(project, {"main.py": DAEMON})
    assert run(f"{PYTHON} main.py {tmp_path}/pid 0").passed
    assert not is_alive(tmp_path / "pid")


def test_a_time_out_ends_every_process(project, tmp_path):
    write_tree(project, {"main.py": DAEMON})
    assert run(f"{PYTHON} main.py {tmp_path}/pid 300", timeout=4).status is None
    assert not is_alive(tmp_path / "pid")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_ending_devfix_ends_the_run(ending, project, tmp_path):
    write_tree(project, {"main.py": DAEMON})
    pid, scratch = tmp_path / "pid", tmp_path / "scratch"
    scratch.mkdir()
    command = [sys.executable, "-m", "devfix", "verify", "--run", f"{PYTHON} main.py {pid} 300"]
    with subprocess.Popen(
        [*command, "--cuda", "simulated"],
        env={**os.environ, "TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_until(lambda: pid.exists() and pid.read_text())
        process.send_signal(ending)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode not in (0, 1)
    wait_until(lambda: not is_alive(pid))
    assert ending == signal.SIGKILL or list(scratch.iterdir()) == []

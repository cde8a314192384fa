"""Programs whose faulty lines end in `# fault`, each with a change that makes it right."""

from textwrap import dedent

from tests.support import findings, program

FAULTS = ("crash", "latent")


def faulty_lines(files):
    found = (each for each in findings(files) if each.category in FAULTS)
    return {files[each.site.path].splitlines()[each.site.line - 1].strip() for each in found}


def assert_marked(text):
    marked = {line.strip() for line in text.splitlines() if line.endswith("# fault")}
    assert (found := faulty_lines(program(text))) == marked, found


def assert_fault_and_near_miss(text, old, new):
    assert "# fault" in text
    assert old in text
    assert_marked(text)
    assert not (found := faulty_lines(program(dedent(text).replace(old, new)))), found

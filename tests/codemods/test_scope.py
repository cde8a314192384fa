"""A named file is checked with the code that uses it, and with little else."""

from codemods.engine.scope import Scope
from codemods.source import Project
from tests.support import cases

LIBRARY = "logger = make()\ndef run(x): ...\n"


def nearby(user):
    files = {"lib.py": LIBRARY, "front.py": "from lib import run as go\n", "user.py": user}
    return Scope(Project.from_texts(files), {"lib.py"}).nearby.get("user.py")


@cases(
    {
        "imported": "from lib import run\ndef f(x): run(x)",
        "renamed": "from lib import run as r\ndef f(x): r(x)",
        "renamed on the way": "from front import go\ndef f(x): go(x)",
        "star": "from lib import *\ndef f(x): run(x)",
        "attribute": "import lib\ndef f(x): lib.run(x)",
        "getattr": "import lib\ndef f(x): getattr(lib, 'run')(x)",
        "imported in the function": "import os\ndef f(x): from lib import run; run(x)",
    }
)
def test_a_user_is_analysed(case):
    assert nearby(case) == {2}


@cases(
    {
        "its own variable": "import lib\nlogger = make()\ndef f(): logger.info()",
        "its own function": "import lib\ndef run(x): ...\ndef f(x): run(x)",
        "from a library": "import lib\nfrom subprocess import run\ndef f(x): run(x)",
        "a string": "import lib\ndef f(): return 'run'",
        "after a full stop": "import lib\ndef f(run):\n    # Start.\n    run()",
    }
)
def test_the_same_word_for_something_else_brings_nothing_in(case):
    assert nearby(case) is None

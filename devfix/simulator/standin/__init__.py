"""Simulated CUDA for libtorch programs: a stand-in CUDA library, and the means to load it.

    with Session(folder, Settings(), os.environ) as session:
        status = session.wait(subprocess.Popen(command, env=session.environment))
    session.write_record(folder)
    faults = read_record(folder).faults

Every process of the run preloads `native/loader.c`. In one that has loaded libtorch, the loader
asks the session for the stand-in, which is compiled against that libtorch and cached.
"""

from devfix.simulator.standin.errors import StandinError
from devfix.simulator.standin.session import Program, Session

__all__ = ["Program", "Session", "StandinError"]

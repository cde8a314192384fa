"""Runs programs in forks of a process that has done their imports, which take most of their time.

    python warm.py SOCKET torch|devfix    serves until its stdin closes
    python -S warm.py SOCKET -- SCRIPT    stands in for `python SCRIPT`, with a server of torch

The fork takes over the client's folder, environment and streams. A fork of torch starts the
simulator and the observer as `sitecustomize` would, and a fork of devfix is `python -m devfix`.
"""

import _socket  # `socket` and `json` would triple the time that a client takes
import marshal
import os
import sys


def ask(address, arguments, folder, streams=(0, 1, 2)):
    descriptors = b"".join(each.to_bytes(4, sys.byteorder) for each in streams)
    server = _socket.socket(_socket.AF_UNIX)
    try:
        server.connect(address)
        server.sendmsg([b"!"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
        server.sendall(marshal.dumps([folder, dict(os.environ), arguments]))
        return int(server.recv(16) or 255)  # a signal has ended the fork
    finally:
        server.close()


def serve(address, kind):
    import gc
    import select
    import signal
    import socket

    run = {"torch": warm_torch, "devfix": warm_devfix}[kind]()
    gc.freeze()
    signal.signal(signal.SIGCHLD, reap)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        print("ready", flush=True)
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            client, _ = listener.accept()
            if os.fork() == 0:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                try:
                    answer(client, run)
                finally:
                    os.killpg(os.getpid(), signal.SIGKILL)
            client.close()


def reap(*_):
    """Ignoring the signal would leave the forks out of the suite's CPU time."""
    from contextlib import suppress

    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def answer(client, run):
    import _thread
    import atexit
    import signal
    import socket

    os.setsid()
    for number, descriptor in enumerate(socket.recv_fds(client, 1, 3)[1]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    folder, environment, sys.argv = marshal.load(client.makefile("rb"))
    _thread.start_new_thread(lambda: (client.recv(1), os.killpg(0, signal.SIGKILL)), ())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    status = status_of(run)
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    client.sendall(b"%d" % status)


def status_of(run):
    try:
        run()
    except SystemExit as stop:
        if not isinstance(stop.code, int | None):
            print(stop.code, file=sys.stderr)
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except BaseException:
        sys.audit("sys.excepthook", sys.excepthook, *sys.exc_info())
        sys.excepthook(*sys.exc_info())
        return 1
    return 0


def warm_torch():
    import runpy
    import weakref

    import torch
    import torch._dynamo  # the first optimizer would import it

    torch.set_num_threads(1)
    for finalizer in list(weakref.finalize._registry):
        finalizer.atexit = False  # or each fork would take torch's operators apart as it ends

    def run():
        script = os.path.abspath(sys.argv[0])
        startup, *libraries = os.environ["PYTHONPATH"].split(os.pathsep)
        sys.path[:1] = [os.path.dirname(script), *libraries]
        bootstrap = type(sys)("bootstrap")
        bootstrap.__file__ = os.path.join(os.path.dirname(startup), "bootstrap.py")
        with open(bootstrap.__file__) as file:
            exec(compile(file.read(), bootstrap.__file__, "exec"), vars(bootstrap))
        bootstrap.activate()
        runpy.run_path(script, run_name="__main__")

    return run


def warm_devfix():
    import runpy

    sys.path[0] = os.path.dirname(sys.path[0])  # this clone
    import libcst  # noqa: F401

    import devfix.bot
    import devfix.cli.application
    import devfix.guide
    import devfix.verify  # noqa: F401

    def run():
        sys.path[0] = os.getcwd()
        runpy.run_module("devfix", run_name="__main__", alter_sys=True)

    return run


if __name__ == "__main__":
    if sys.argv[2] == "--":
        sys.exit(ask(sys.argv[1], sys.argv[3:], os.getcwd()))
    # Under this name, the simulator does not take these frames for the program's own.
    with open(__file__) as source:
        exec(compile(source.read(), "<frozen warm>", "exec"), hidden := {"__name__": "warm"})
    hidden["serve"](*sys.argv[1:])

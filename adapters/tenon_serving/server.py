"""Staying alive between models; docs/other-tools.md describes the socket.

Each request is served by a fork. So imports are paid for once, and yet no model sees what another
has left behind, and a crash or a hang costs only that fork.
"""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import multiprocessing
import os
import signal
import socket
import sys
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NoReturn

Job = Callable[[str, str, str], None]
"""Takes the two paths of the command line, and the folder of notes or an empty string."""
WORDS = 3


def listen(folder: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    opened = os.open(folder, os.O_RDONLY)
    try:
        listener.bind(f"/proc/self/fd/{opened}/socket")  # An address holds only 107 bytes.
    finally:
        os.close(opened)
    listener.listen()
    return listener


def _work(job: Job, connection: socket.socket, words: list[str]) -> None:
    os.setpgid(0, 0)
    for stream in 1, 2:
        os.dup2(connection.fileno(), stream)
    # The host may have replaced these, as pytest does.
    sys.stdout = sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace")
    faulthandler.disable()  # A crash is a finding, and the host's own log need not hear of it.
    try:
        job(*words)
    except Exception:
        sys.__excepthook__(*sys.exc_info())
        sys.exit(1)


def _start(job: Job, connection: socket.socket) -> BaseProcess | None:
    request = b""
    while request.count(0) < WORDS:
        if not (more := connection.recv(4096)):
            return None
        request += more
    words = [os.fsdecode(word) for word in request.split(b"\0")[:WORDS]]
    worker = multiprocessing.get_context("fork").Process(
        target=_work, args=(job, connection, words)
    )
    worker.start()
    return worker


def _end(worker: BaseProcess, connection: socket.socket) -> None:
    """Whatever the worker started goes too. One that is exiting already keeps its status."""
    worker.kill()
    with contextlib.suppress(ProcessLookupError):
        os.killpg(worker.pid or 0, signal.SIGKILL)
    worker.join()
    with contextlib.suppress(OSError):  # Tenon may have given up.
        connection.sendall(b"\0%d" % (worker.exitcode or 0))
        connection.shutdown(socket.SHUT_RDWR)  # Later forks hold copies of it.
    connection.close()
    worker.close()


def serve_until_closed(job: Job, listener: socket.socket, lifeline: int) -> NoReturn:
    """Takes over a forked process, and ends it when nothing holds the lifeline's other end."""
    workers: dict[socket.socket, BaseProcess] = {}
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        multiprocessing.current_process().daemon = False  # A pool's process may have no children.
        gc.freeze()  # Or each fork's collector would copy every page.
        while True:
            sentinels = [worker.sentinel for worker in workers.values()]
            ready = wait([lifeline, listener, *workers, *sentinels])
            if lifeline in ready:
                break
            for connection, worker in list(workers.items()):
                if connection in ready or worker.sentinel in ready:
                    _end(workers.pop(connection), connection)
            if listener in ready:
                connection = listener.accept()[0]
                if started := _start(job, connection):
                    workers[connection] = started
    finally:
        for connection, worker in workers.items():
            _end(worker, connection)
        os._exit(0)


def _stay_alive(job: Job, folder: Path) -> None:
    try:
        lifeline = os.open(folder / "lifeline", os.O_RDONLY | os.O_NONBLOCK)
        listener = listen(folder)
    except OSError:  # Another copy of the command was quicker.
        return
    started, starting = os.pipe()
    if os.fork() == 0:
        for stream in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        os.setsid()  # Tenon kills the command's group when the command ends.
        os.close(starting)
        serve_until_closed(job, listener, lifeline)
    os.close(starting)
    os.read(started, 1)
    listener.close()


def run_command(job: Job, usage: str) -> None:
    """Does the job for the command line, and leaves a server for the models that follow."""
    if len(sys.argv) != 3:
        print(f"usage: tenon check MODEL {usage}", file=sys.stderr)
        sys.exit(2)
    # A server would bypass whatever wraps this program, or changes its arguments.
    is_the_command = os.getpgid(0) == os.getpid()
    if is_the_command and os.environ.get("TENON_PATHS") == "\n".join(sys.argv[1:]):
        _stay_alive(job, Path(os.environ["TENON_SERVER"]))
    job(sys.argv[1], sys.argv[2], os.environ.get("TENON_NOTES", ""))

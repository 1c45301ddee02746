"""Ctrl-C ends the process soon, even inside a long compiled call."""

import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

STATUS = 130
_SECONDS_TO_TIDY_UP = 1.2
_SHOW_CURSOR = "\x1b[?25h\n"


def leave() -> NoReturn:
    """Exit without waiting for worker threads."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(STATUS)


def watch() -> None:
    """Python raises KeyboardInterrupt only between bytecodes, but it writes to a wake-up socket at once."""
    if threading.current_thread() is not threading.main_thread():
        return
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())

    def wait() -> None:
        while receiver.recv(1) != bytes([signal.SIGINT]):
            pass
        time.sleep(_SECONDS_TO_TIDY_UP)
        if os.isatty(2):
            os.write(2, _SHOW_CURSOR.encode())
        os._exit(STATUS)

    threading.Thread(target=wait, daemon=True).start()

"""ONNX Runtime sessions: one for each graph, device and thread count, shared by all threads of a process."""

import ctypes
import os
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

from hingebox.errors import HingeboxError, needing

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
_MOST_SESSIONS = 6

_sessions: dict[Hashable, Any] = {}
_lock = threading.Lock()


def check_device(device: str) -> None:
    if device not in PROVIDERS:
        raise HingeboxError(f"there is no device {device!r}; choose from {', '.join(PROVIDERS)}")
    with needing("deep", "pretrained features"):
        import onnxruntime
    if PROVIDERS[device] not in onnxruntime.get_available_providers():
        raise HingeboxError(
            f"this ONNX Runtime has no {PROVIDERS[device]}; replace the package onnxruntime with "
            "onnxruntime-gpu, or use the device cpu"
        )


def session(name: Hashable, graph: Callable[[], Path], device: str, threads: int) -> Any:
    """``graph`` is asked for only if no session of that ``name`` is open."""
    key = (name, device, threads)
    with _lock:
        _sessions[key] = found = _sessions.pop(key, None) or _open(graph(), device, threads)
        if len(_sessions) > _MOST_SESSIONS:
            del _sessions[next(iter(_sessions))]
        return found


def _open(graph: Path, device: str, threads: int) -> Any:
    check_device(device)
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # Workers that went on spinning after a pass would take cores from what follows it.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_mem_pattern = False  # it would keep a plan for every image size
    try:
        opened = onnxruntime.InferenceSession(graph, options, providers=[PROVIDERS[device]])
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise HingeboxError(
            f"ONNX Runtime cannot open {graph} ({error}); if that copy is damaged, delete it"
        ) from error
    if PROVIDERS[device] not in opened.get_providers():
        raise HingeboxError(f"{PROVIDERS[device]} did not start; check the CUDA and cuDNN installation")
    return opened


def _forget_after_fork() -> None:
    """A child has none of the sessions' threads. Closing a session would wait for them, so it is never closed."""
    global _lock
    for inherited in _sessions.values():
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
    _sessions.clear()
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)

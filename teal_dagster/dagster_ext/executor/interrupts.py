"""Does to a thread what a signal does to a step that has a process of its own."""

from __future__ import annotations

import ctypes
import subprocess
import sys
import threading
import traceback

import dagster as dg


def raise_in(thread: threading.Thread) -> None:
    """It takes effect when the thread next runs Python code."""
    error = ctypes.py_object(dg.DagsterExecutionInterruptedError)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), error)


def awaited_processes(thread: threading.Thread) -> set[subprocess.Popen[bytes]]:
    """Return the children that a thread waits for, since no exception can reach it before they end."""
    top = sys._current_frames().get(thread.ident or 0)
    owners = [frame.f_locals.get("self") for frame, _ in traceback.walk_stack(top)] if top else []
    if any(isinstance(one, dg.PipesSubprocessClient) and not one.forward_termination for one in owners):
        return set()
    return {one for one in owners if isinstance(one, subprocess.Popen)}

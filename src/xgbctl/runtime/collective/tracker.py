"""XGBoost's tracker, as a program: tracker.py LIBRARY ADDRESS WORKERS. It prints its port.

It has a process of its own because it aborts when a worker dies at the wrong moment. It calls
XGBoost's C API directly, since importing the Python package would take ten times as long and as
much memory. It ends when its standard input closes, and so cannot outlive its parent.
"""

import ctypes
import json
import os
import signal
import sys
import time

_SORT_BY_TASK_ID = 1


def main(library_path: str, address: str, workers: str) -> None:
    # Ctrl-C reaches the whole process group, and the parent still needs us in order to leave.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    library = ctypes.CDLL(library_path)
    library.XGBGetLastError.restype = ctypes.c_char_p

    def check(status: int) -> None:
        if status != 0:
            sys.exit(library.XGBGetLastError().decode())

    settings = {
        "dmlc_communicator": "rabit",
        "host": address,
        # Any free port: the tracker cannot bind one that it has used in the last minute.
        "port": 0,
        "n_workers": int(workers),
        "sortby": _SORT_BY_TASK_ID,
    }
    tracker, arguments = ctypes.c_void_p(), ctypes.c_char_p()
    check(library.XGBSetGlobalConfig(b'{"verbosity": 0}'))
    check(library.XGTrackerCreate(json.dumps(settings).encode(), ctypes.byref(tracker)))
    check(library.XGTrackerRun(tracker, b"{}"))
    # The next call sleeps for 100 ms if the tracker's thread has not started yet.
    time.sleep(0.005)
    check(library.XGTrackerWorkerArgs(tracker, ctypes.byref(arguments)))
    print(json.loads(arguments.value or b"")["dmlc_tracker_port"], flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])

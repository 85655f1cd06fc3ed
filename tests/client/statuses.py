"""Writes a job's status as the operator would, for tests that run without one."""

from tests.support.jobs import stamp

HOSTILE = "\x1b]0;owned\x07\x1b[2J\x9b31m\r\u202e[red]x"


def put(api, name, state, **fields):
    conditions = [{"type": type_, "status": "True"} for type_ in dict.fromkeys(["Created", state])]
    ended = {"completionTime": stamp()} if state in ("Succeeded", "Failed") else {}
    status = {"conditions": conditions, "startTime": stamp(), **ended, **fields}
    api.patch("xgboostjobs", f"{name}/status", {"status": status})


def progress(round_, value, rounds=100, **more):
    figures = {"round": round_, "rounds": rounds, "metric": "valid-auc", "value": value}
    return {"phase": "Training", "score": f"valid-auc={value}", **figures, **more}


def is_tame(text):
    return not set(text) & set("\x1b\x07\x9b\r\u202e")

"""Ranks as real processes that start in milliseconds: forks of one that has done the imports."""

import functools
import json
import multiprocessing
import os
import pickle
import shlex
import sys

import pandas as pd
import xgboost

from tests.runtime.ranks import Group
from xgbctl.cli.main import main
from xgbctl.programs import predict, train
from xgbctl.runtime.timeouts import Timeouts

_CONTEXT = multiprocessing.get_context("forkserver")
_MODULES = ["pandas", "pytest", "sklearn.metrics", *predict.IMPORTS, *train.IMPORTS]


def preload(*more):
    _CONTEXT.set_forkserver_preload([*_MODULES, *more])


preload()


def xgbctl(line, **timeouts):
    return functools.partial(_command, shlex.split(line), timeouts)


def _command(words, timeouts):
    sys.exit(main(words, timeouts=Timeouts(**timeouts)) if timeouts else main(words))


def _child(function, environment, log):
    os.chdir(log.parent)
    os.environ.clear()
    os.environ.update(environment)
    for stream, suffix in ((sys.stdout, ".out"), (sys.stderr, ".err")):
        os.dup2(os.open(log.with_suffix(suffix), os.O_WRONLY), stream.fileno())
    log.with_suffix(".result").write_bytes(pickle.dumps(function()))


class _Process(_CONTEXT.Process):
    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)
        assert self.exitcode is not None, "the rank hangs"
        return self.exitcode


class ForkedGroup(Group):
    """Its commands are functions, which run in the test's folder."""

    def _spawn(self, command, environment, log):
        process = _Process(
            target=_child, args=[command, {"OMP_NUM_THREADS": "1"} | environment, log]
        )
        for suffix in (".out", ".err"):
            log.with_suffix(suffix).touch()
        process.start()
        return process

    def call(self, function, *arguments, **keywords):
        """What each rank returned."""
        self.succeed(functools.partial(function, *arguments, **keywords))
        logs = (process.log for process in self._started[-self.size :])
        return [pickle.loads(log.with_suffix(".result").read_bytes()) for log in logs]

    def refuse(self, function, *arguments, **keywords):
        """The one cause that every rank gave."""
        return self.fail(functools.partial(function, *arguments, **keywords))

    def train(self, flags, output="model", **variables):
        outs = self.succeed(xgbctl(f"train {flags} --output {output} --overwrite"), **variables)
        return Trained(self.folder / output, outs[0])

    def predict(self, flags, model="model", **variables):
        line = f"predict --model {model} {flags} --output out.parquet --overwrite"
        self.succeed(xgbctl(line), **variables)
        return pd.read_parquet(self.folder / "out.parquet")

    def reject(self, line, **variables):
        """The one line that every rank printed, having trained no round."""
        ranks = self.run(xgbctl(line), **variables)
        assert [rank.status for rank in ranks] == [1] * self.size, [rank.err for rank in ranks]
        assert not any("round=" in rank.out or "Traceback" in rank.err for rank in ranks)
        (message,) = {rank.err.splitlines()[-1] for rank in ranks}
        assert all(message.split(": ", 1)[1] == rank.termination_message for rank in ranks)
        return message


class Trained:
    def __init__(self, folder, out):
        self.out = out
        self.bytes = (folder / "model.ubj").read_bytes()
        self.metrics = json.loads((folder / "metrics.json").read_text())
        self.report = (folder / "report.html").read_text()
        self.booster = xgboost.Booster({"nthread": 1}, model_file=folder / "model.ubj")

    def predict(self, frame):
        """With nothing of ours: a plain Booster, on a data frame."""
        frame = frame[self.booster.feature_names]
        frame = frame.astype(dict.fromkeys(frame.select_dtypes(["str", "object"]), "category"))
        return self.booster.predict(xgboost.DMatrix(frame, enable_categorical=True, nthread=1))

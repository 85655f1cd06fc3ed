"""Who trains on which table, and what ours must reach."""

import shlex
import sys

from bench.program import XGBCTL, Command
from bench.results import OURS
from bench.training import tables, work

BARE, DASK, RAY = "Bare", "Dask", "Ray Train"


class TrainingParts:
    """Each public method is a part of the benchmark."""

    def __init__(self, results, options):
        self._results, self._runs = results, options.runs
        pythons = {
            BARE: ([sys.executable], "bare.py"),
            DASK: (shlex.split(options.dask or ""), "with_dask.py"),
            RAY: (shlex.split(options.ray or ""), "with_ray.py"),
        }
        peers = [
            work.Peer(name, python, file) for name, (python, file) in pythons.items() if python
        ]
        self._contenders = [work.Ours(), *peers]

    def flights(self):
        self._train("Flights, 100 rounds", tables.flights(), 100)

    def rows_300k(self):
        self._train("300k x 50, 50 rounds", tables.synthetic(300_000), 50)

    def rows_3m(self):
        self._train("3M x 50, 100 rounds", tables.synthetic(3_000_000), 100)

    def kill(self):
        title, table = "A worker killed, 300k x 50", tables.synthetic(300_000)
        recovering = [one for one in self._contenders if one.name in (OURS, RAY)]
        self._results.alternate(title, recovering, self._runs, lambda c: work.recovery(c, table))
        self._results.ahead(f"{title}: until the next new round, s", 3, RAY)

    def predict(self):
        title, data = "Predict 3M x 50", tables.synthetic(3_000_000).train
        with work.training(work.Ours(), tables.synthetic(300_000), 100) as (program, model):
            program.seconds()
            flags = [f"--model={model}", f"--data={data}", "--output=out.parquet"]
            script = [work.PROGRAMS / "bare_predict.py", model / "model.ubj", data, "out.parquet"]
            commands = [
                Command(OURS, [*XGBCTL, "predict", *flags]),
                Command(BARE, [sys.executable, *script]),
            ]
            self._results.alternate(title, commands, self._runs, Command.timed)
        self._results.ahead(f"{title}: whole run, s", 1 / 1.2, BARE)

    def _train(self, title, table, rounds):
        results, contenders = self._results, self._contenders
        # First, so that the timed runs all find their files in the page cache.
        results.alternate(title, contenders, 1, lambda one: work.memory(one, table))
        results.alternate(title, contenders, self._runs, lambda one: work.times(one, table, rounds))
        results.ahead(f"{title}: outside the rounds, s", 2, DASK, RAY)
        results.ahead(f"{title}: whole run, s", 1, BARE)
        results.ahead(f"{title}: peak memory, MiB", 2, DASK, RAY)

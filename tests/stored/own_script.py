"""The script whose checkpoints are stored here. Its arguments must stay as they are."""

import os
import signal
import time

import pandas as pd
from xgboost.callback import TrainingCallback

import xgbctl


class Epochs(TrainingCallback):
    def __init__(self):
        self.seen = []

    def after_iteration(self, model, epoch, evals_log):
        self.seen.append(epoch)
        return False


class Preempt(TrainingCallback):
    def before_iteration(self, model, epoch, evals_log):
        if epoch == 3:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(600)
        return False


def train(preempted=False):
    table = pd.read_csv("table.csv")

    def rows(start, stop):
        part = table[start:stop]
        return lambda world: (part[["size[m]", "city", "zip", "member"]], part.price)

    epochs, history = Epochs(), {}
    booster = xgbctl.train(
        {"max_depth": 3},
        rows(0, 100),
        6,
        evals=[(rows(100, 120), "valid")],
        evals_result=history,
        callbacks=[epochs, Preempt()] if preempted else [epochs],
        checkpoints="saved",
    )
    booster.save_model("script.ubj")
    return epochs.seen, history

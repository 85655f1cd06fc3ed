"""One fit of a Dataset.

`settings` says what is asked for. An `attempt` sets XGBoost up, and runs the `loop` of rounds from
the latest `state`. After the loss of a rank, the runtime runs another attempt.
"""

# The trainer plus LightGBM, which finds its peers through WORKER_ADDRS.
ARG BASE
FROM ${BASE}
USER 0
RUN apt-get update \
 && apt-get install --yes --no-install-recommends libgomp1 \
 && python -m pip install --quiet --no-cache-dir --root-user-action ignore lightgbm==4.7.0
USER 65532:65532

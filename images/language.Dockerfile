# The default sandbox, which is BASE, with {summary}.
ARG BASE
FROM $BASE
ARG PACKAGES="{packages}"
RUN (dpkg -s $PACKAGES >/dev/null 2>&1 || (apt-get update && apt-get install -y --no-install-recommends $PACKAGES)) \
    && rm -rf /var/lib/apt/lists/*

# The default sandbox, which is BASE, with a C and C++ toolchain and Python's headers.
ARG BASE
FROM $BASE
ARG PACKAGES="g++ gcc libc6-dev pkg-config python3-dev"
RUN (dpkg -s $PACKAGES >/dev/null 2>&1 || (apt-get update && apt-get install -y --no-install-recommends $PACKAGES)) \
    && rm -rf /var/lib/apt/lists/*

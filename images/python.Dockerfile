# The default sandbox. Where no registry answers, BASE comes from the host's Debian mirror, with PACKAGES already in.
ARG BASE=debian:bookworm-slim
FROM $BASE
ARG PACKAGES="bash ca-certificates git make nano netbase patch procps python-is-python3 python3 python3-pip python3-pytest python3-venv ripgrep tzdata"
# The image is thrown away, so pip may install into it.
RUN (dpkg -s $PACKAGES >/dev/null 2>&1 || (apt-get update && apt-get install -y --no-install-recommends $PACKAGES)) \
    && rm -rf /var/lib/apt/lists/* /usr/lib/python3*/EXTERNALLY-MANAGED
ENV LANG=C.UTF-8 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore

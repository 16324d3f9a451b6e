# The runner itself. Its boxes are sibling containers, on the engine whose socket it is given:
#   docker run --rm -v /var/run/docker.sock:/var/run/docker.sock loopbox demo
# BASE may be any Debian or Ubuntu image whose Python is 3.11 or later.
ARG BASE=debian:bookworm-slim

FROM $BASE AS system
ARG PACKAGES="ca-certificates git python3 python3-venv"
RUN (dpkg -s $PACKAGES >/dev/null 2>&1 || (apt-get update && apt-get install -y --no-install-recommends $PACKAGES)) \
    && rm -rf /var/lib/apt/lists/*

# A stage of its own, so that neither the source nor these arguments reach the final image.
FROM system AS install
ARG PIP_INDEX_URL
ARG EXTRA_CA
COPY . /source
RUN python3 -m venv /opt/loopbox \
    && { cat /etc/ssl/certs/ca-certificates.crt; printf '%s\n' "$EXTRA_CA"; } >/tmp/ca.pem \
    && PIP_CERT=/tmp/ca.pem /opt/loopbox/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM system
COPY --from=install /opt/loopbox /opt/loopbox
ENV LANG=C.UTF-8 LOOPBOX_HOME=/data LOOPBOX_CACHE=/data/cache
WORKDIR /repo
ENTRYPOINT ["/opt/loopbox/bin/loopbox"]
CMD ["--help"]

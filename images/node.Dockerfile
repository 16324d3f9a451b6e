# The default sandbox, which is BASE, with Node.js and npm.
ARG BASE
FROM $BASE
ARG PACKAGES="nodejs npm"
RUN (dpkg -s $PACKAGES >/dev/null 2>&1 || (apt-get update && apt-get install -y --no-install-recommends $PACKAGES)) \
    && rm -rf /var/lib/apt/lists/*
ENV NPM_CONFIG_UPDATE_NOTIFIER=false NPM_CONFIG_FUND=false NPM_CONFIG_AUDIT=false

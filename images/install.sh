# Installs the packages under /tmp, inside the container that becomes an image. It needs no network.
set -eu
export DEBIAN_FRONTEND=noninteractive

if [ -d /tmp/essential ]; then
    # So far these are only unpacked. dpkg has yet to record them and run their scripts.
    mkdir -p /var/lib/dpkg /etc/dpkg/dpkg.cfg.d
    touch /var/lib/dpkg/status
    printf '%s\n' force-unsafe-io 'path-exclude /usr/share/man/*' 'path-exclude /usr/share/info/*' \
        'path-exclude /usr/share/locale/*' 'path-exclude /usr/share/doc/*' 'path-include /usr/share/doc/*/copyright' \
        >/etc/dpkg/dpkg.cfg.d/slim
    printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
    chmod +x /usr/sbin/policy-rc.d
    dpkg --install --force-depends /tmp/essential/base-passwd_*.deb
    dpkg --install --force-depends /tmp/essential/*.deb
    cp /tmp/sources.list /etc/apt/sources.list
fi

set -- /tmp/*.deb
if [ -e "$1" ]; then
    apt-get install --yes --no-install-recommends -o Dpkg::Use-Pty=0 "$@"
fi
rm -rf /tmp/* /var/cache/apt/*.bin

#!/bin/sh
# Stands in for python and pytest on PATH, and puts the counter back on a PYTHONPATH that the check replaced.
loopbox_bin=${0%/*}
case ":${PYTHONPATH-}:" in
    *":${loopbox_bin%/*}/python:"*) ;;
    *) export PYTHONPATH="${loopbox_bin%/*}/python${PYTHONPATH:+:$PYTHONPATH}" ;;
esac
while :; do
    case $PATH in
        *"$loopbox_bin:"*) PATH=${PATH%%"$loopbox_bin:"*}${PATH#*"$loopbox_bin:"} ;;
        *) break ;;
    esac
done
[ "$(command -v "${0##*/}")" != "$0" ] || { echo "${0##*/}: not found" >&2; exit 127; }
exec "${0##*/}" "$@"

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
# Not by PATH: the check may have kept this file's path, and then changed or cleared that variable.
IFS= read -r loopbox_program <"${loopbox_bin%/*}/${0##*/}.path"
[ ! -x "$loopbox_program" ] || exec "$loopbox_program" "$@"
# The check has removed that environment, so the next program of this name runs.
[ "$(command -v "${0##*/}")" != "$0" ] || { echo "${0##*/}: not found" >&2; exit 127; }
exec "${0##*/}" "$@"

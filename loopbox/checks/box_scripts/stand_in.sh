#!/bin/sh
# Stands in for a program on PATH. It sources wrap/NAME, which may set variables and change the arguments, and then
# becomes the program. That script is also sourced once before the check, with an empty $loopbox_program.
loopbox_folder=${0%/*/*} loopbox_name=${0##*/} loopbox_program=
set -f
IFS=:
for loopbox_place in $PATH; do
    loopbox_file=${loopbox_place:-.}/$loopbox_name
    [ -f "$loopbox_file" ] && [ -x "$loopbox_file" ] && ! [ "$loopbox_file" -ef "$0" ] || continue
    loopbox_program=$loopbox_file
    break
done
set +f
unset IFS
[ "$loopbox_program" ] || { echo "$loopbox_name: not found" >&2; exit 127; }

# A runner that a test starts is not counted, since its failures may be just what that test expects.
if [ "${LOOPBOX_COUNT_TESTS-}" != 0 ] && ! [ "${LOOPBOX_IN_TEST-}${PYTEST_CURRENT_TEST-}" ]; then
    . "$loopbox_folder/wrap/$loopbox_name"
fi
exec "$loopbox_program" "$@"

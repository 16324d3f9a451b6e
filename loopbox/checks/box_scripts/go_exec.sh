#!/bin/sh
# Usage: PROGRAM [ARGUMENT]... A test program is made to name each test, and what the check did not ask for is hidden.
loopbox_folder=${0%/*}
[ "${LOOPBOX_COUNT_TESTS-}" != 0 ] && ! [ "${LOOPBOX_IN_TEST-}${PYTEST_CURRENT_TEST-}" ] || exec "$@"
[ "${1%.test}" != "$1" ] || exec "$@" # `go run` comes this way too
. "$loopbox_folder/tee.sh"
program=$1 verbose=-test.v stops=
shift
for word; do
    case $word in
        -test.list* | -test.fuzz=*) : >"$loopbox_folder/reports/go-$$"; exec "$program" "$@" ;;
        -test.v | -test.v=true | -test.v=test2json) verbose= ;;
        -test.failfast | -test.failfast=true) stops=failfast ;;
    esac
done
IFS= read -r workspace <"$loopbox_folder/workspace"
IFS= read -r only <"$loopbox_folder/go-only"
report=$loopbox_folder/reports/go-$$ here=$(pwd -P) name=${program##*/}
case $here in "$workspace"/*) name=${here#"$workspace"/} ;; *) name=${name%.test} ;; esac
printf '%s\n%s\n' "$name" "$stops" >"$report"

[ "$verbose" ] || { loopbox_tee "$report" "$program" "$@" ${only:+"-test.run=$only"}; exit; }
{
    loopbox_tee "$report" "$program" $verbose "$@" ${only:+"-test.run=$only"}
    echo $? >"$loopbox_folder/code-$$"
} | sed -e '/^=== [A-Z]* /d' -e '/^ *--- PASS: /d' -e '/^ *--- SKIP: /d'
read -r code <"$loopbox_folder/code-$$"
exit "${code:-1}"

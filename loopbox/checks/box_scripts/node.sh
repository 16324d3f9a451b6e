# Has every Node of a check load node/watch.cjs, and gives `node --test` one more reporter. See stand_in.sh.
case ${NODE_OPTIONS-} in
    *"$loopbox_folder/"*) ;;
    *) export NODE_OPTIONS="--require $loopbox_folder/node/watch.cjs${NODE_OPTIONS:+ $NODE_OPTIONS}" ;;
esac
[ "$loopbox_program" ] || return 0

loopbox_tests= loopbox_script= loopbox_before= loopbox_reporters=0 loopbox_places=0
for loopbox_word in $NODE_OPTIONS "$@"; do
    case $loopbox_word in
        --test-reporter-destination*) loopbox_places=$((loopbox_places + 1)) ;;
        --test-reporter*) loopbox_reporters=$((loopbox_reporters + 1)) ;;
    esac
done
for loopbox_word; do
    case $loopbox_before:$loopbox_word in
        *:--test) loopbox_tests=1 ;;
        *:-* | -r:* | --require:* | --import:* | --*loader:* | --env-file:* | --test-*:*) ;;
        *) loopbox_script=${loopbox_script:-$loopbox_word} ;;
    esac
    loopbox_before=${loopbox_word##*=*}
done
# A file of tests may also be run as a script.
[ "$loopbox_tests" ] || { [ -f "$loopbox_script" ] && grep -q "['\"]node:test['\"]" -- "$loopbox_script"; } || return 0
case $("$loopbox_program" --help) in *--test-reporter-destination*) ;; *) return 0 ;; esac

# Reporters and destinations are paired in their order.
[ $loopbox_reporters != 0 ] || case $("$loopbox_program" --version) in
    v1?.* | v2[012].*) set -- --test-reporter=tap "$@" ;;
    *) set -- --test-reporter=spec "$@" ;;
esac
loopbox_ours=--test-reporter-destination=stderr loopbox_theirs=--test-reporter-destination=stdout
case $loopbox_places:$NODE_OPTIONS in
    0:*--test-reporter*) set -- $loopbox_theirs $loopbox_ours "$@" ;;
    0:*) set -- $loopbox_ours $loopbox_theirs "$@" ;;
    *) set -- $loopbox_ours "$@" ;;
esac
set -- "--test-reporter=$loopbox_folder/node/reporter.cjs" "$@"
export LOOPBOX_IN_TEST=1

# Watches `cargo test` and `cargo nextest run`. Both go on past a failure, and name every test. See stand_in.sh.
[ "$loopbox_program" ] || return 0
. "$loopbox_folder/tee.sh"

loopbox_verb= loopbox_skip= loopbox_more=--no-fail-fast
for loopbox_word; do
    case $loopbox_word in
        --) break ;;
        --no-run | -h | --help) return 0 ;;
        --no-fail-fast | --fail-fast | --nff | --ff | --max-fail*) loopbox_more= ;;
    esac
    case $loopbox_skip:$loopbox_verb:$loopbox_word in
        1:*) loopbox_skip= ;;
        *:--color | *:--config | *:-Z | *:-C | *:--manifest-path) loopbox_skip=1 ;;
        *:[-+]*) ;;
        ::* | :nextest:*) loopbox_verb=$loopbox_verb$loopbox_word ;;
    esac
done
case $loopbox_verb in
    test | t | nextestrun | nextestr) ;;
    "" | build | check | clippy | fmt | run | metadata | fetch) return 0 ;;
    *)
        { "$loopbox_program" --list; env | sed -n 's/^CARGO_ALIAS_\([^=]*\)=/\1 alias: /p'; } |
            grep -qi "^ *$loopbox_verb  *alias: test\( \|$\)" && loopbox_verb=test || return 0
        ;;
esac

loopbox_split=
for loopbox_word; do
    shift
    case $loopbox_verb:$loopbox_word in
        t*:-q | t*:--quiet | t*:--format=terse) continue ;;
        t*:terse) loopbox_word=pretty ;;
        *:--) [ "$loopbox_split" ] || set -- "$@" $loopbox_more; loopbox_split=1 ;;
    esac
    set -- "$@" "$loopbox_word"
done
[ "$loopbox_split" ] || set -- "$@" $loopbox_more

case $loopbox_verb in
    t*) CARGO_TERM_QUIET=false loopbox_tee "$loopbox_folder/reports/cargo-$$" "$loopbox_program" "$@" ;;
    *)
        export NEXTEST_EXPERIMENTAL_LIBTEST_JSON=1 NEXTEST_MESSAGE_FORMAT=libtest-json LOOPBOX_IN_TEST=1
        "$loopbox_program" "$@" >>"$loopbox_folder/reports/nextest-$$"
        ;;
esac
exit

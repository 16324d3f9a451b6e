# REPORT PROGRAM...: run it, with both its streams on stdout and in the report, which ends with its exit code.
# A server that a test leaves behind may keep them open, so their end is awaited only for a while.
loopbox_tee() {
    loopbox_pipe=$loopbox_folder/pipe-$$
    mkfifo "$loopbox_pipe" || { shift; "$@"; return; }
    tee -a "$1" <"$loopbox_pipe" &
    loopbox_tee=$! loopbox_report=$1
    shift
    LOOPBOX_IN_TEST=1 "$@" >"$loopbox_pipe" 2>&1
    loopbox_code=$?
    { sleep 3 && kill $loopbox_tee; } </dev/null >/dev/null 2>&1 &
    wait $loopbox_tee
    kill $! 2>/dev/null
    printf '\nexit code %s\n' $loopbox_code >>"$loopbox_report"
    rm -f "$loopbox_pipe"
    return $loopbox_code
}

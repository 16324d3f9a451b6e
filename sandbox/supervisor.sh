# The box's side of the command channel. POSIX sh; sent to `sh -s`, which then reads calls to these functions.
#
# Each call writes to two FIFOs of its own, which `cat` relays to the host between a begin and an end mark.
# A background job that keeps a FIFO open keeps it for good, and what it writes there is dropped.
# Every name starts with lb_, so that none can overwrite a variable that the image exports.

exec 7>&1 8>&2 >/dev/null 2>&1
lb_state=/dev/loopbox
lb_out=$lb_state/$$.out
lb_err=$lb_state/$$.err
lb_shell=$(command -v bash || command -v sh)
lb_setsid=$(command -v setsid)
lb_memory=/sys/fs/cgroup/memory.events lb_pids=/sys/fs/cgroup
[ -r $lb_memory ] || lb_memory=/sys/fs/cgroup/memory/memory.oom_control lb_pids=/sys/fs/cgroup/pids

# TOKEN KIND NUMBER: a mark, with the kills for memory and the refused forks so far, and the processes now.
lb_mark() {
    printf '\001%s%s%s %s %s %s\n' "$1" "$2" "$3" "${lb_kills:-0}" "${lb_refused:-0}" "${lb_tasks:-0}"
}

lb_count() {
    [ -n "$lb_limited" ] || return 0
    while read -r lb_key lb_value; do
        [ "$lb_key" != oom_kill ] || lb_kills=$lb_value
    done <$lb_memory
    read -r lb_key lb_refused <$lb_pids/pids.events
    read -r lb_tasks <$lb_pids/pids.current
}

# TOKEN ARGV...: in a subshell, become the command. Its pid is also its session and its process group.
lb_become() {
    read -r lb_pid lb_rest </proc/self/stat
    lb_mark "$1" '<' "$lb_pid" >&3
    lb_mark "$1" '<' "$lb_pid" >&4
    # When memory runs out, the kernel should take the command and not the supervisor.
    { echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null
    export LOOPBOX_CALL="$1"
    shift
    cd "$lb_workdir" || exit 126
    lb_environment
    exec $lb_setsid "$@" 3>&- 4>&- 5<&- 6<&- 7>&- 8>&-
}

lb_relay_out() { cat <&5 >&7 3>&- 4>&- & lb_relay1=$!; }
lb_relay_err() { cat <&6 >&8 3>&- 4>&- & lb_relay2=$!; }

# TOKEN INPUT ARGV...: run one command in the foreground, where it inherits no ignored signal.
lb_call() {
    lb_token=$1 lb_input=$2
    shift 2
    [ -p "$lb_out" ] && [ -p "$lb_err" ] || { rm -f "$lb_out" "$lb_err" && mkfifo "$lb_out" "$lb_err"; } || exit 125
    exec 3<>"$lb_out" 4<>"$lb_err" 5<"$lb_out" 6<"$lb_err"
    lb_relay_out
    lb_relay_err
    lb_count
    (lb_become "$lb_token" "$@" <"$lb_input" >"$lb_out" 2>"$lb_err")
    lb_code=$?
    lb_count
    kill -0 "$lb_relay1" || lb_relay_out
    kill -0 "$lb_relay2" || lb_relay_err
    lb_mark "$lb_token" '>' $lb_code >&3
    lb_mark "$lb_token" '>' $lb_code >&4
    exec 3>&- 4>&-
}

# Once the host has both end marks. A relay that has not reached the end of its FIFO is serving a background job.
lb_settle() {
    kill -9 "$lb_relay1" "$lb_relay2"
    wait "$lb_relay1" || { cat <&5 6<&- 7>&- 8>&- & lb_spent=1; }
    wait "$lb_relay2" || { cat <&6 5<&- 7>&- 8>&- & lb_spent=1; }
    exec 5<&- 6<&-
    [ -z "$lb_spent" ] || rm -f "$lb_out" "$lb_err"
    [ ! -s $lb_state/input ] || : >$lb_state/input
    lb_spent=
}

# TOKEN NUMBER: an empty call, which tells the host that everything before it is done.
lb_reply() {
    for lb_kind in '<' '>'; do
        lb_mark "$1" "$lb_kind" "$2" >&7
        lb_mark "$1" "$lb_kind" "$2" >&8
    done
}

# TOKEN SIZE PATH: store raw bytes. The host sends them after the first reply and nothing more until the second,
# so it does not matter how far this shell or `head` reads ahead.
lb_receive() {
    lb_reply "$1" 0
    head -c "$2" >"$3" || exit 125
    lb_reply "$1" 0
}

# TOKEN PID: kill one call's processes: its session, whatever carries its token, and their descendants.
# They are stopped first, so that none can fork or be orphaned out of sight.
lb_kill() {
    lb_found=" $2 "
    kill -s STOP -- "-$2" || kill -STOP "-$2"
    for lb_file in $(grep -l "LOOPBOX_CALL=$1" /proc/[0-9]*/environ); do
        lb_file=${lb_file#/proc/}
        lb_found="$lb_found${lb_file%/*} "
    done
    lb_known=
    while [ "$lb_known" != "$lb_found" ]; do
        lb_known=$lb_found
        kill -STOP $lb_found
        for lb_file in /proc/[0-9]*/stat; do
            read -r lb_line <"$lb_file" || continue
            set -- ${lb_line%% *} ${lb_line##*) }
            case $lb_found in
            *" $1 "*) ;;
            *" $3 "* | *" $5 "*) lb_found="$lb_found$1 " ;;
            esac
        done
    done
    kill -9 $lb_found
}

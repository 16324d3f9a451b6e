# The box's side of the command channel. POSIX sh, read from stdin by a shell that then reads calls to it.
#
# A command writes to two FIFOs, which `cat` relays to the host, between a begin and an end mark. One that
# leaves a process behind leaves it the FIFOs too: what it writes is dropped, and the next call gets new ones.
# Every name starts with lb_, so that none can overwrite a variable that the image exports.

exec 7>&1 8>&2 >/dev/null 2>&1
set +eu
ulimit -c 0 # a core file would land in the patch
lb_state=/dev/loopbox
lb_out=$lb_state/$$.out
lb_err=$lb_state/$$.err
LANG=${LANG:-C.UTF-8}
if [ -n "$BASH_VERSION" ]; then
    # Loading a program is most of a call's cost. Given a script without `#!`, a forked bash resets itself to a
    # new shell, and job control gives it a process group, so nothing is loaded. Nor is a locale, for `cat`.
    lb_shell=$BASH lb_interpreter= lb_setsid=
    export -n LANG
else
    lb_shell=$(command -v sh) lb_setsid=$(command -v setsid)
    lb_interpreter=$lb_shell
fi
lb_memory=/sys/fs/cgroup/memory.events lb_pids=/sys/fs/cgroup
[ -r $lb_memory ] || lb_memory=/sys/fs/cgroup/memory/memory.oom_control lb_pids=/sys/fs/cgroup/pids

# TOKEN KIND NUMBER: a mark, with the kills for memory and the refused forks so far, and the processes now.
lb_mark() {
    printf '\001%s%s%s %s %s %s\n' "$1" "$2" "$3" "${lb_kills:-0}" "${lb_refused:-0}" "${lb_tasks:-0}"
}

lb_count() {
    set -- /proc/[0-9]*
    lb_processes=$* lb_tasks=$#
    [ -r $lb_memory ] || return 0
    while read -r lb_key lb_value; do
        [ "$lb_key" != oom_kill ] || lb_kills=$lb_value
    done <$lb_memory
    read -r lb_key lb_refused <$lb_pids/pids.events
}

# PATH TEXT: write a script. The space keeps a first line of `#!` a comment.
lb_script() {
    printf ' %s' "$2" >"$1" && { [ -x "$1" ] || chmod +x "$1"; } || exit 125
}

# TOKEN ARGV...: in a subshell, become the command. Its pid is also its process group.
lb_become() {
    read -r lb_pid lb_rest </proc/self/stat
    # Not through the relays: a command that killed them first would seem never to have begun, and be sent again.
    lb_mark "$1" '<' "$lb_pid" >&7
    lb_mark "$1" '<' "$lb_pid" >&8
    exec 3>&- 4>&- 5<&- 6<&- 7>&- 8>&-
    # When memory runs out, the kernel should take the command and not the supervisor.
    { echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null
    export LANG LOOPBOX_CALL="$1"
    shift
    cd "$lb_workdir" || exit 126
    lb_environment
    exec $lb_setsid "$@"
}

# INPUT OUTPUT ERRORS TOKEN ARGV...: run a command to its end. Neither way leaves it ignoring SIGINT, as `&` would.
lb_launch() {
    lb_0=$1 lb_1=$2 lb_2=$3
    shift 3
    if [ -n "$BASH_VERSION" ]; then
        set -m
        (lb_become "$@" <"$lb_0" >>"$lb_1" 2>>"$lb_2") &
        set +m
        wait $!
    else
        (lb_become "$@" <"$lb_0" >>"$lb_1" 2>>"$lb_2")
    fi
}

# Start whichever relay is not running: a command may have killed one.
lb_relay() {
    kill -0 "${lb_relay1:-none}" || { cat <&5 >&7 3>&- 4>&- & lb_relay1=$!; }
    kill -0 "${lb_relay2:-none}" || { cat <&6 >&8 3>&- 4>&- & lb_relay2=$!; }
}

# Hand the FIFOs to readers that drop everything, so that a job that still writes neither blocks nor dies.
lb_retire() {
    exec 3>&- 4>&-
    kill -9 "$lb_relay1" "$lb_relay2"
    wait "$lb_relay1" "$lb_relay2"
    if [ "$lb_processes" != "$lb_before" ]; then
        cat <&5 6<&- 7>&- 8>&- &
        cat <&6 5<&- 7>&- 8>&- &
    fi
    lb_relay1= lb_relay2=
}

# TOKEN INPUT ARGV...
lb_call() {
    lb_token=$1 lb_input=$2
    shift 2
    if ! [ "$lb_relay1" ] || ! [ -p "$lb_out" ] || ! [ -p "$lb_err" ]; then
        ! [ "$lb_relay1" ] || lb_retire
        ! [ -e "$lb_out" ] && ! [ -e "$lb_err" ] || rm -rf "$lb_out" "$lb_err"
        mkfifo "$lb_out" "$lb_err" || exit 125
        exec 3<>"$lb_out" 4<>"$lb_err" 5<"$lb_out" 6<"$lb_err"
    fi
    lb_relay
    lb_count
    lb_before=$lb_processes
    lb_launch "$lb_input" "$lb_out" "$lb_err" "$lb_token" "$@"
    lb_code=$?
    lb_count
    lb_relay
    lb_mark "$lb_token" '>' $lb_code >&3
    lb_mark "$lb_token" '>' $lb_code >&4
}

# Once the host has both end marks.
lb_settle() {
    [ "$lb_processes" = "$lb_before" ] || lb_retire
    ! [ -s $lb_state/input ] || : >$lb_state/input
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

# TOKEN PID: kill one call's processes: its group, whatever carries its token, and their descendants.
# They are stopped first, so that none can fork or be orphaned out of sight.
lb_kill() {
    lb_found=" $2 "
    kill -STOP "-$2"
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
            *" $1 "*) ;; # the others are its parent, group and session
            *" $3 "* | *" $4 "* | *" $5 "*) lb_found="$lb_found$1 " ;;
            esac
        done
    done
    kill -9 $lb_found
}

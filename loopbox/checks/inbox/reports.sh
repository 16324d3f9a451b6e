# Usage: age CWD [GLOB]...  |  read CWD FOLDER MARK [GLOB]...
# `age` backdates the JUnit reports that exist before a check runs. `read` prints the counter's reports and the
# JUnit reports that are not backdated, each after MARK and its kind.
action=$1 cwd=$2
shift 2
IFS=

if [ "$action" = read ]; then
    folder=$1 mark=$2
    shift 2
    for file in "$folder"/reports/*; do
        [ -f "$file" ] && printf '%sR' "$mark" && cat "$file"
    done
    [ $# = 0 ] || touch -t 198101010000 "$folder.stale"
fi

cd "./$cwd" 2>/dev/null || exit 0
for glob in "$@"; do
    for file in $glob; do
        [ -f "$file" ] && [ ! -L "$file" ] || continue
        if [ "$action" = age ]; then
            touch -c -t 198001020000 -- "$file"
        elif [ "$file" -nt "$folder.stale" ]; then
            printf '%sJ' "$mark" && cat <"$file"
        fi
    done
done
exit 0

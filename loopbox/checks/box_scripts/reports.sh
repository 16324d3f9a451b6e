# Usage: age|read CWD FOLDER MARK MOST_BYTES [RUNNER GLOB]...
# `age` backdates the reports that exist before a check runs. `read` prints those in FOLDER and those that are not
# backdated, each after a line of MARK and its runner's name. It first sources what is in FOLDER/end.
action=$1 cwd=$2 folder=$3 mark=$4 most=$5
shift 5
IFS=

at_globs() {
    cd "./$cwd" 2>/dev/null || return 0
    while [ $# != 0 ]; do
        for file in $2; do
            [ -f "$file" ] && [ ! -L "$file" ] || continue
            if [ "$action" = age ]; then
                touch -c -t 198001020000 -- "$file"
            elif [ "$file" -nt "$folder.stale" ]; then
                printf '%s%s\n' "$mark" "$1" && cat <"$file"
            fi
        done
        shift 2
    done
}

[ "$action" = read ] || { at_globs "$@"; exit 0; }
for file in "$folder"/end/*; do
    [ -f "$file" ] && (. "$file") >/dev/null 2>&1
done
[ $# = 0 ] || touch -t 198101010000 "$folder.stale"
{
    for file in "$folder"/reports/*; do
        name=${file##*/}
        [ -f "$file" ] && printf '%s%s\n' "$mark" "${name%%-*}" && cat "$file"
    done
    at_globs "$@"
} | head -c "$most"

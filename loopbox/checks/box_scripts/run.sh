# Usage: FOLDER CWD SUBFOLDERS [PATH TEXT]... -- PROGRAM [ARGUMENT]...
# Puts the test runners' watchers in FOLDER and starts them, then becomes the check, so that the exit code is its own.
loopbox_folder=$1 loopbox_cwd=$2 loopbox_subfolders=$3
shift 3
# What is newer than this mark was built in this box.
[ -e "$loopbox_folder.began" ] || true 2>/dev/null >"$loopbox_folder.began"

if [ "$1" != -- ]; then
    {
        [ ! -e "$loopbox_folder" ] && [ ! -L "$loopbox_folder" ] || rm -rf "$loopbox_folder"
        mkdir -p "$loopbox_folder/reports" $loopbox_subfolders
        pwd -P >"$loopbox_folder/workspace"
        while [ "$1" != -- ]; do
            printf %s "$2" >"$loopbox_folder/$1"
            shift 2
        done
        [ "${LOOPBOX_COUNT_TESTS-}" != 0 ] || : >"$loopbox_folder/reports/off"
        for loopbox_file in "$loopbox_folder"/start/*; do
            [ -f "$loopbox_file" ] && . "$loopbox_file"
        done
    } 2>/dev/null
fi
shift

cd "./$loopbox_cwd" 2>/dev/null || { echo "The check's folder $loopbox_cwd is not found." >&2; exit 127; }
exec "$@"

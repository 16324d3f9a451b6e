# Usage: FOLDER CWD COUNT [NAME TEXT]... -- PROGRAM [ARGUMENT]...
# Puts the test counter in FOLDER, then becomes the check, so that the exit code is the check's own.
# Python finds the counter by several routes, since a check may set its own PYTHONPATH or clear its environment.
loopbox_folder=$1 loopbox_cwd=$2 loopbox_count=$3
shift 3

install_counter() (
    folder=$loopbox_folder
    rm -rf "$folder"
    mkdir -p "$folder/reports" "$folder/bin" "$folder/python" || exit
    pwd -P >"$folder/workspace"
    while [ "$1" != -- ]; do
        printf %s "$2" >"$folder/$1"
        shift 2
    done

    set --
    for minor in 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20; do
        set -- "$@" "${PYTHONUSERBASE:-$HOME/.local}/lib/python3.$minor/site-packages"
    done
    mkdir -p "$@"
    IFS= read -r line <"$folder/loopbox.pth"
    for site in "$@" .venv/lib/python3*/site-packages .tox/*/lib/python3*/site-packages venv/lib/python3*/site-packages; do
        [ -d "$site" ] && printf '%s\n' "$line" >"$site/loopbox.pth"
    done

    chmod +x "$folder/shim.sh"
    for name in python python3 pytest py.test coverage; do
        # Only a virtual environment ignores the user's site folder.
        program=$(command -v "$name") && [ -f "${program%/*}/../pyvenv.cfg" ] || continue
        case $program in /*) ;; *) program=$PWD/$program ;; esac
        printf '%s\n' "$program" >"$folder/$name.path" && ln -s ../shim.sh "$folder/bin/$name"
    done
)

if [ "$loopbox_count" = yes ]; then
    install_counter "$@" 2>/dev/null
    export PYTHONPATH="$loopbox_folder/python${PYTHONPATH:+:$PYTHONPATH}" PATH="$loopbox_folder/bin:$PATH"
fi
while [ "$1" != -- ]; do shift 2; done
shift

cd "./$loopbox_cwd" 2>/dev/null || { echo "The check's folder $loopbox_cwd is not found." >&2; exit 127; }
exec "$@"

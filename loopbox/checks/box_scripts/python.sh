# Sourced by run.sh, in the workspace.
# Python finds the counter by several routes, since a check may set its own PYTHONPATH or clear its environment.
(
    folder=$loopbox_folder
    set -- "$folder/bin"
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

    # No runner is disturbed before a test could count as hanging. The next check removes the folder, which ends this.
    read -r first again <"$folder/hang_after" && : >"$folder/watched-$$" || exit 0
    (
        sleep "$first"
        while [ -e "$folder/watched-$$" ]; do
            for mark in "$folder"/running-*; do kill -s URG "${mark##*-}"; done
            sleep "$again" || break
        done
    ) </dev/null >/dev/null 2>&1 &
)
export PYTHONPATH="$loopbox_folder/python${PYTHONPATH:+:$PYTHONPATH}" PATH="$loopbox_folder/bin:$PATH"

# Sourced by run.sh. Puts a stand-in on PATH for each program in wrap/ that the box has.
for loopbox_name in "$loopbox_folder"/wrap/*; do
    loopbox_name=${loopbox_name##*/}
    command -v "$loopbox_name" >/dev/null || continue
    [ -d "$loopbox_folder/stand-ins" ] || { mkdir "$loopbox_folder/stand-ins" && chmod +x "$loopbox_folder/stand_in.sh"; }
    ln -s ../stand_in.sh "$loopbox_folder/stand-ins/$loopbox_name"
    # Its variables also serve a program that is started by its path.
    loopbox_program= && . "$loopbox_folder/wrap/$loopbox_name"
done
[ ! -d "$loopbox_folder/stand-ins" ] || export PATH="$loopbox_folder/stand-ins:$PATH"

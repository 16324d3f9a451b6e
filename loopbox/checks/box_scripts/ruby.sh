# Has every Ruby of a check load ruby/watch.rb. See stand_in.sh.
case ${RUBYOPT-} in
    *"$loopbox_folder/"*) ;;
    *) export RUBYOPT="-r$loopbox_folder/ruby/watch.rb${RUBYOPT:+ $RUBYOPT}" ;;
esac

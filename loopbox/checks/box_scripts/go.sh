# Has `go test` start each test program through go_exec.sh, and never answer from its cache. See stand_in.sh.
case " ${GOFLAGS-} " in
    *" -exec="*) ;;
    *)
        [ -x "$loopbox_folder/go_exec.sh" ] || chmod +x "$loopbox_folder/go_exec.sh"
        export GOFLAGS="-exec=$loopbox_folder/go_exec.sh -count=1${GOFLAGS:+ $GOFLAGS}"
        ;;
esac

name: loopbox verify
description: Judge a pull request in a box, under the tests of its base, with the report as the step's summary.
inputs:
  args:
    description: Flags of `loopbox verify`, quoted as for a shell.
    default: --auto
  comment:
    description: With "true", the report is also kept in one comment. That needs `pull-requests` to be `write`.
    default: "false"
  pr:
    description: The address of the pull request.
    default: ${{ github.event.pull_request.html_url }}
  commit:
    description: Its commit to judge. By default, the one that this workflow is reported on.
    default: ${{ github.event.pull_request.head.sha }}
  token:
    description: To read the repository, and to comment. No box gets it.
    default: ${{ github.token }}
runs:
  using: composite
  steps:
    - name: Install loopbox
      shell: bash
      run: |
        cd "$RUNNER_TEMP"
        python3 -m venv loopbox
        loopbox/bin/pip install --quiet --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"
    - name: Verify
      shell: bash
      env:
        ARGS: ${{ inputs.args }}
        COMMENT: ${{ inputs.comment }}
        COMMIT: ${{ inputs.commit }}
        GITHUB_TOKEN: ${{ inputs.token }}
        PR: ${{ inputs.pr }}
      run: |
        loopbox=$RUNNER_TEMP/loopbox/bin/loopbox status=0
        export LOOPBOX_HOME=$(mktemp -d "$RUNNER_TEMP/loopbox-XXXXXX")
        eval "set -- $ARGS"
        [ "$COMMENT" != true ] || set -- "$@" --comment
        # The runner would obey a line of the box's output that looks like a workflow command.
        resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
        echo "::stop-commands::$resume"
        "$loopbox" verify --pr "$PR" ${COMMIT:+--from "$COMMIT"} "$@" 2>&1 || status=$?
        "$loopbox" report last --markdown >>"$GITHUB_STEP_SUMMARY" 2>/dev/null || true
        echo "::$resume::"
        exit $status

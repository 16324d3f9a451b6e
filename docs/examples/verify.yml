# Save as .github/workflows/verify.yml. It checks each pull request in a box, under the tests of the base branch.
#
# GitHub runs the pull request's own copy of this file, so a pull request can rewrite it and pass. Give this workflow
# no secret, and trust its result only after you have read any change under .github/ (CODEOWNERS can require that).
name: verify
on: pull_request
permissions:
  contents: read
jobs:
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    env:
      # The commit that this run is reported on. The pull request's branch may have moved on since.
      PROPOSED: ${{ github.event.pull_request.head.sha }}
    steps:
      # Only the base is checked out. The proposed commit is fetched, and its code runs only in a box.
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          fetch-depth: 0
      - run: git fetch --no-tags origin "$PROPOSED"
      # Set the repository variable LOOPBOX_SOURCE to a wheel's URL or a git+https URL, pinned to a commit.
      - run: pipx install "$LOOPBOX_SOURCE"
        env:
          LOOPBOX_SOURCE: ${{ vars.LOOPBOX_SOURCE }}
      - run: loopbox verify --from "$PROPOSED" --auto
      - if: ${{ !cancelled() }}
        run: loopbox report last --markdown >> "$GITHUB_STEP_SUMMARY"

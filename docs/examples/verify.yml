# Save as .github/workflows/verify.yml. It checks each pull request in a box, under the tests of the base branch.
name: verify
on: pull_request
permissions:
  contents: read
jobs:
  verify:
    runs-on: ubuntu-latest
    steps:
      # The base branch is checked out, so nothing of the pull request runs outside a box.
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          fetch-depth: 0
      - run: git fetch origin "pull/${{ github.event.pull_request.number }}/head:proposed"
      # Set the repository variable LOOPBOX_SOURCE to a wheel's URL or a git+https URL, pinned to a commit.
      - run: pipx install "$LOOPBOX_SOURCE"
        env:
          LOOPBOX_SOURCE: ${{ vars.LOOPBOX_SOURCE }}
      - run: loopbox verify --from proposed --setup auto --check "python -m pytest -q"
      - if: ${{ !cancelled() }}
        run: loopbox report last --markdown >> "$GITHUB_STEP_SUMMARY"

# Save as .github/workflows/verify.yml. It checks each pull request in a box, under the tests of the base branch.
#
# GitHub runs the pull request's own copy of this file, so a pull request can rewrite it and pass. Give this workflow
# no secret, and trust its result only after you have read any change under .github/ (CODEOWNERS can require that).
name: verify
on: pull_request
permissions:
  contents: read
  pull-requests: read # `write` for `comment: true`, which GitHub does not grant to a pull request from a fork.
jobs:
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      # Nothing is checked out, and the proposed code runs only in a box. Name your copy of loopbox, at a commit.
      - uses: OWNER/loopbox@COMMIT
        with:
          # To judge updates of packages too, add --accept new-dependencies. Their code then runs in the check.
          args: --auto

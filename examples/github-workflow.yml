# Copy this to .github/workflows/benchmarks.yml, and change the runner, SUITE, SETUP and the path filters.
# The runner needs tokpace on its PATH. To publish, set the secrets ES_OM_DOMAIN and ES_OM_AUTHORIZATION.
name: Benchmarks

on:
  schedule:
    - cron: "17 3,15 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: A commit whose regression to accept. Leave it empty to measure the current commit.
        default: ""
  pull_request:
    types: [opened, reopened, synchronize, labeled]

permissions:
  contents: read

env:
  SUITE: benchmarks/tests
  SETUP: pip install -e .

jobs:
  wanted:
    runs-on: ubuntu-latest
    outputs:
      yes: ${{ github.event_name != 'pull_request' || steps.pull.outputs.yes == 'true' }}
    steps:
      - uses: actions/checkout@v4
        if: github.event_name == 'pull_request'
        with:
          fetch-depth: 2
          persist-credentials: false
      # For a fork, only the adding of the label counts. But a pull request can change this file, so in the
      # repository's Actions settings, require approval for all runs from forks.
      - id: pull
        if: github.event_name == 'pull_request'
        env:
          JUST_LABELLED: ${{ github.event.label.name == 'performance-test' }}
          HAS_LABEL: ${{ contains(github.event.pull_request.labels.*.name, 'performance-test') }}
          OWN_PUSH: ${{ github.event.action != 'labeled' && github.event.pull_request.head.repo.full_name == github.repository }}
        run: |
          yes=$JUST_LABELLED
          if $OWN_PUSH && { $HAS_LABEL || ! git diff --quiet HEAD^ HEAD -- "$SUITE"; }; then yes=true; fi
          echo "yes=$yes" >>"$GITHUB_OUTPUT"

  measure:
    needs: wanted
    if: needs.wanted.outputs.yes == 'true'
    runs-on: [self-hosted, linux]
    timeout-minutes: 360
    # A waiting job gives way to a newer one of its group, so pull requests have groups of their own.
    concurrency:
      group: benchmarks-${{ github.event.pull_request.number || github.ref }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false

      - uses: actions/cache/restore@v4
        with:
          path: ${{ runner.temp }}/tokpace.db
          key: tokpace-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: tokpace-history-

      # The first nights have no history to judge by. Add --allow-missing-baseline until each test has six commits.
      - name: Measure new commits
        if: github.event_name == 'schedule'
        env:
          ES_OM_DOMAIN: ${{ secrets.ES_OM_DOMAIN }}
          ES_OM_AUTHORIZATION: ${{ secrets.ES_OM_AUTHORIZATION }}
        run: >-
          tokpace nightly "$SUITE" --setup "$SETUP" --time-budget 5.5h
          --db "$RUNNER_TEMP/tokpace.db" --result-dir "$RUNNER_TEMP/results"
          --path '*.py' --exclude-path docs --exclude-path tests --exclude-path examples --exclude-path benchmarks

      - name: Set this commit against the history
        if: github.event_name != 'schedule' && !inputs.accept
        # Only by hand may it read the index: a pull request's code must not see the secret.
        env:
          ES_OM_DOMAIN: ${{ github.event_name == 'workflow_dispatch' && secrets.ES_OM_DOMAIN || '' }}
          ES_OM_AUTHORIZATION: ${{ github.event_name == 'workflow_dispatch' && secrets.ES_OM_AUTHORIZATION || '' }}
        run: >-
          tokpace nightly "$SUITE" --setup "$SETUP" --time-budget 5.5h --current --worktree "$RUNNER_TEMP/worktree"
          --db "$RUNNER_TEMP/tokpace.db" --result-dir "$RUNNER_TEMP/results"

      - name: Accept a regression
        if: inputs.accept
        env:
          COMMIT: ${{ inputs.accept }}
          ES_OM_DOMAIN: ${{ secrets.ES_OM_DOMAIN }}
          ES_OM_AUTHORIZATION: ${{ secrets.ES_OM_AUTHORIZATION }}
        run: |
          [ -z "$ES_OM_DOMAIN" ] || tokpace history pull --db "$RUNNER_TEMP/tokpace.db"
          tokpace history accept "$COMMIT" --reason "$GITHUB_ACTOR said so" --db "$RUNNER_TEMP/tokpace.db"
          [ -z "$ES_OM_DOMAIN" ] || tokpace publish --db "$RUNNER_TEMP/tokpace.db"

      - name: Draw the trends
        if: always() && github.event_name == 'schedule'
        run: tokpace history show --db "$RUNNER_TEMP/tokpace.db" --output "$RUNNER_TEMP/results/history.html"

      - uses: actions/cache/save@v4
        if: always() && (github.event_name == 'schedule' || inputs.accept)
        with:
          path: ${{ runner.temp }}/tokpace.db
          key: tokpace-history-${{ github.run_id }}-${{ github.run_attempt }}

      - uses: actions/upload-artifact@v4
        if: always() && !inputs.accept
        with:
          name: benchmark-results-${{ github.run_attempt }}
          path: ${{ runner.temp }}/results

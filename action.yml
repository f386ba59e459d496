name: PatchJudge
description: >-
  Tests and reviews a pull request. On `pull_request` it judges, and needs no token that can write.
  On `workflow_run` it posts that review as a comment, and runs none of the pull request's code.

inputs:
  test:
    description: The command that runs the tests. By default it is the project's setting `test`.
    default: ""
  fail-on:
    description: The mildest severity that fails the job, which is `blocker`, `major` or `minor`; or `never`.
    default: blocker
  path:
    description: The checkout, or a folder in it to test from.
    default: "."
  sandbox:
    description: Where the tests run, which is `native`, `docker` or `podman`.
    default: native
  arguments:
    description: More arguments for `patchjudge judge`.
    default: ""
  model-arguments:
    description: Arguments that need a model's key. They are left out for forks and Dependabot, which get no secrets.
    default: ""

outputs:
  verdict:
    description: "`merge`, `minor`, `rework` or `unverified`, or empty if the pull request could not be judged."
    value: ${{ steps.judge.outputs.verdict }}
  score:
    description: The MergeScore.
    value: ${{ steps.judge.outputs.score }}
  folder:
    description: The folder that holds review.md, review.json, review.sarif and review.log.
    value: ${{ steps.judge.outputs.folder }}

runs:
  using: composite
  steps:
    - name: Check the event
      if: github.event_name != 'pull_request' && github.event_name != 'workflow_run'
      shell: bash
      run: |
        echo "::error::Run PatchJudge on pull_request. On $GITHUB_EVENT_NAME, the job may hold a token that can write."
        exit 2

    - id: python
      if: github.event_name == 'pull_request'
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.13"
        update-environment: false

    - name: Install
      if: github.event_name == 'pull_request'
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv patchjudge-venv
        patchjudge-venv/bin/pip install --quiet "$GITHUB_ACTION_PATH"

    - name: Set up the sandbox
      if: github.event_name == 'pull_request' && inputs.sandbox == 'native'
      shell: bash
      run: |
        if ! command -v bwrap >/dev/null; then
          sudo apt-get update -qq
          sudo apt-get install -qq bubblewrap
        fi
        # From 24.04 on, Ubuntu refuses bubblewrap its user namespace. Only a throwaway machine has the limit lifted.
        limit=kernel.apparmor_restrict_unprivileged_userns
        if [ "$RUNNER_ENVIRONMENT" = github-hosted ] && [ "$(sysctl -n "$limit" 2>/dev/null)" = 1 ]; then
          sudo sysctl -w "$limit=0"
        fi

    - id: judge
      name: Judge
      if: github.event_name == 'pull_request'
      shell: bash
      env:
        INPUT_TEST: ${{ inputs.test }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_PATH: ${{ inputs.path }}
        INPUT_SANDBOX: ${{ inputs.sandbox }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_MODEL_ARGUMENTS: ${{ inputs.model-arguments }}
      run: |
        "$RUNNER_TEMP/patchjudge-venv/bin/python" -I "$GITHUB_ACTION_PATH/action/judge.py"

    - name: Save the review
      if: ${{ !cancelled() && steps.judge.outputs.folder != '' }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: patchjudge
        path: ${{ steps.judge.outputs.folder }}/review.*
        overwrite: true

    # With no review, the comment says so, and does not go on showing that of an earlier commit.
    - name: Fetch the review
      if: github.event_name == 'workflow_run'
      continue-on-error: true
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: patchjudge
        path: ${{ runner.temp }}/patchjudge
        run-id: ${{ github.event.workflow_run.id }}
        github-token: ${{ github.token }}

    - name: Comment
      if: github.event_name == 'workflow_run'
      shell: bash
      env:
        GITHUB_TOKEN: ${{ github.token }}
      run: |
        python3 -I "$GITHUB_ACTION_PATH/action/comment.py"

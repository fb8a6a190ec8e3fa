name: onnxfix
description: Find what your TensorRT release will refuse in an ONNX model, with no GPU.
inputs:
  command:
    description: check or repair.
    default: check
  models:
    description: Files, folders or globs, one on each line. By default, those of the config file.
  trt:
    description: The TensorRT release, in quotes. By default, that of the config file.
  jetpack:
    description: The JetPack version, in quotes, in place of trt.
  fail-on:
    description: error or warning.
  report:
    description: A .sarif, .html or .json file to write, in place of annotations.
  working-directory:
    description: Where to run, and to look for the config file.
    default: .
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install onnxfix
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/onnxfix"
        cd "$RUNNER_TEMP/onnxfix"
        PATH="$PWD/bin:$PWD/Scripts:$PATH" pip install --quiet "$GITHUB_ACTION_PATH"
    - name: Run onnxfix
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs go through the environment, so that the shell never reads them as code.
      env:
        COMMAND: ${{ inputs.command }}
        MODELS: ${{ inputs.models }}
        TRT: ${{ inputs.trt }}
        JETPACK: ${{ inputs.jetpack }}
        FAIL_ON: ${{ inputs.fail-on }}
        REPORT: ${{ inputs.report }}
      run: |
        words=("$COMMAND")
        if [ -n "$TRT" ]; then words+=(--trt "$TRT"); fi
        if [ -n "$JETPACK" ]; then words+=(--jetpack "$JETPACK"); fi
        if [ -n "$FAIL_ON" ]; then words+=(--fail-on "$FAIL_ON"); fi
        if [ -n "$REPORT" ]; then words+=(--report "$REPORT"); else words+=(--format github); fi
        words+=(--)
        while read -r model; do if [ -n "$model" ]; then words+=("$model"); fi; done <<< "$MODELS"
        venv=$(cd "$RUNNER_TEMP/onnxfix" && pwd) # on Windows, a path with no colon
        PATH="$venv/bin:$venv/Scripts:$PATH" onnxfix "${words[@]}"

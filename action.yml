name: torchkiln
description: Build a PyTorch extension or a Hub kernel, and keep torchkiln's store between runs.
inputs:
  source:
    description: What to build. Leave it empty to only put torchkiln on PATH.
    default: .
  options:
    description: More options for `torchkiln build`, quoted as in a shell.
    default: ""
  output:
    description: The folder for the results.
    default: dist
  wheel:
    description: The path or URL of a torchkiln wheel. By default this action's source is compiled once.
    default: ""
  cache-key:
    description: Jobs that build different things, such as those of a matrix, should each give their own.
    default: build
runs:
  using: composite
  steps:
    - id: sources
      if: inputs.wheel == ''
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        digest=$(find CMakeLists.txt pyproject.toml cmake python scripts/dist src -type f -exec sha256sum {} + | sort | sha256sum)
        echo "digest=${digest%% *}" >>"$GITHUB_OUTPUT"
    - if: inputs.wheel == ''
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/torchkiln-wheel
        key: torchkiln-wheel-${{ runner.arch }}-${{ steps.sources.outputs.digest }}
    - name: Install torchkiln
      shell: bash
      env:
        WHEEL: ${{ inputs.wheel }}
      run: |
        home=$RUNNER_TEMP/torchkiln
        python3 -m venv "$home"
        if [[ -z $WHEEL ]]; then
          [[ -d $home-wheel ]] || "$home/bin/pip" wheel --no-deps -w "$home-wheel" "$GITHUB_ACTION_PATH"
          WHEEL="$home-wheel/*.whl"
        fi
        "$home/bin/pip" install "$(compgen -G "$WHEEL" || echo "$WHEEL")"
        # The program alone, so that this environment's python does not hide the job's.
        mkdir -p "$home/path"
        ln -sf "$home/bin/torchkiln" "$home/path/"
        echo "$home/path" >>"$GITHUB_PATH"
        echo "TORCHKILN_CACHE=$RUNNER_TEMP/torchkiln-store" >>"$GITHUB_ENV"
    # For --torch, --cuda, --python-version and --portable.
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
    # Toolchains and build folders are left out: they are large, and quick to make again.
    - uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/torchkiln-store/*/??
        key: torchkiln-store-${{ runner.arch }}-${{ inputs.cache-key }}-${{ github.sha }}
        restore-keys: torchkiln-store-${{ runner.arch }}-${{ inputs.cache-key }}-
    - name: Build
      if: inputs.source != ''
      shell: bash
      env:
        SOURCE: ${{ inputs.source }}
        OPTIONS: ${{ inputs.options }}
        OUTPUT: ${{ inputs.output }}
      # xargs splits the options as a shell would, but runs nothing that is in them.
      run: xargs torchkiln build "$SOURCE" --output "$OUTPUT" <<<"$OPTIONS"

# The small builders: commands, text files, scripts and folders of links.
{ lib, nodes, pkgs }:
rec {
  runCommand = name: attrs: buildCommand:
    nodes.derivation "stdenv" ({ inherit name buildCommand; } // attrs);
  runCommandCC = runCommand;
  runCommandLocal = runCommand;

  writeTextFile = { name, text, executable ? false, destination ? "", meta ? { }, passthru ? { }, ... }:
    runCommand name { __structuredAttrs = true; inherit text executable destination meta passthru; } ''
      mkdir -p "$(dirname "$out$destination")"
      printf %s "$text" > "$out$destination"
      if [ -n "$executable" ]; then chmod +x "$out$destination"; fi
    '';
  writeText = name: text: writeTextFile { inherit name text; };
  writeTextDir = path: text: writeTextFile { name = baseNameOf path; destination = "/${path}"; inherit text; };
  writeScript = name: text: writeTextFile { inherit name text; executable = true; };
  writeScriptBin = name: text: writeTextFile {
    inherit name text;
    executable = true;
    destination = "/bin/${name}";
    meta.mainProgram = name;
  };
  writeShellScript = name: text: writeScript name "#!/usr/bin/env bash\n${text}\n";
  writeShellScriptBin = name: text: writeScriptBin name "#!/usr/bin/env bash\n${text}\n";
  writeShellApplication = { name, text, runtimeInputs ? [ ], ... }: writeShellScriptBin name ''
    set -euo pipefail
    ${lib.optionalString (runtimeInputs != [ ]) "export PATH=${lib.makeBinPath runtimeInputs}:$PATH"}
    ${text}'';

  # The builder lays out `kilnLinks` in $out before the command runs.
  symlinkJoin = { paths, postBuild ? "", ... }@args:
    runCommand (args.name or "${args.pname}-${args.version}")
      (removeAttrs args [ "paths" "postBuild" ] // { kilnLinks = paths; })
      postBuild;
  buildEnv = { name, paths, postBuild ? "", ... }: symlinkJoin { inherit name paths postBuild; };

  linkFarm = name: entries:
    let
      list = if lib.isList entries then entries else lib.mapAttrsToList (name: path: { inherit name path; }) entries;
      link = { name, path }: ''
        mkdir -p "$(dirname "$out"/${lib.escapeShellArg name})"
        ln -s ${lib.escapeShellArg (nodes.toText path)} "$out"/${lib.escapeShellArg name}
      '';
    in
    runCommand name { } ("mkdir \"$out\"\n" + lib.concatMapStrings link list);

  replaceVars = file: values:
    let
      replacements = lib.mapAttrsToList (name: value: [ "--replace-fail" "@${name}@" value ])
        (lib.filterAttrs (_: value: value != null) values);
    in
    runCommand (baseNameOf file) { __structuredAttrs = true; inherit file replacements; } ''
      substitute "$file" "$out" "''${replacements[@]}"
    '';
  substituteAll = { src, name ? baseNameOf src, ... }@args:
    runCommand name args ''substituteAll "$src" "$out"'';

  # An interpreter that also sees the packages which the recipe builds itself.
  pythonWith = packages:
    runCommand "python-env" {
      propagatedBuildInputs = packages;
      passthru = rec {
        inherit (pkgs.python) sitePackages libPrefix pythonVersion;
        interpreter = "${pythonWith packages}/bin/python";
      };
      meta.mainProgram = "python";
    } ''
      for program in python python3; do
        makeWrapper "${pkgs.python.interpreter}" "$out/bin/$program" --prefix PYTHONPATH : "$kilnPythonPath"
      done
    '';

  # In nixpkgs this is a script, and its `gpuCheck` runs it. Here either one runs it.
  writeGpuTestPython = { libraries ? [ ], name ? "gpu-test", feature ? "cuda", gpuCheckArgs ? { }, ... }: script:
    let
      python = pythonWith (lib.toFunction libraries pkgs.python.pkgs);
      attrs = gpuCheckArgs // {
        requiredSystemFeatures = lib.optional (feature != null) feature;
        passthru.gpuCheck = check;
      };
      check = runCommand name attrs ''
        "${python.interpreter}" "${writeText "${name}.py" script}"
        touch "$out"
      '';
    in
    check;
}

# The three kinds of node, and the packages that stand for them.
{ lib, record, usePath, compiler }:
let
  inherit (builtins) isAttrs isList isPath mapAttrs;

  idOf = node: record (builtins.substring 0 32 (builtins.hashString "sha256" (builtins.toJSON node))) node;
  marker = id: output: "/@kiln/${id}.${output}@";

  # As the shell will see it: true is "1", false and null are empty.
  toText = value: if isPath value then usePath value else toString value;
  toWords = value: map toText (lib.remove null (lib.flatten value));

  # `paths` gives each output's name and that of the node's output that it leads to.
  packageOf = node: paths: attrs:
    let
      id = idOf node;
      outputs = mapAttrs (name: output:
        package // { outPath = marker id output; outputName = name; outputSpecified = true; }) paths;
      first = lib.head (node.outputs or [ "out" ]);
      package = { inherit (node) name; meta = { }; } // attrs // outputs // {
        type = "derivation";
        outPath = marker id first;
        outputName = first;
      };
    in
    package;

  roles = [
    "build-system" "buildInputs" "dependencies" "nativeBuildInputs" "propagatedBuildInputs"
    "propagatedNativeBuildInputs" "depsBuildBuild" "depsTargetTargetPropagated"
  ];
  checkRoles = [ "checkInputs" "nativeCheckInputs" "installCheckInputs" "nativeInstallCheckInputs" ];
  # They steer nixpkgs or the Nix daemon, and never reach the shell.
  private = [
    "__structuredAttrs" "__noChroot" "allowedReferences" "disabled" "disallowedReferences"
    "disallowedRequisites" "env" "meta" "optional-dependencies" "outputChecks" "passthru" "pos"
    "stdenv" "kilnLinks"
  ];

  # What the compiler wrapper turns on: see shim/nix_flags.h.
  hardeningOf = name: attrs:
    let
      usual = [
        "bindnow" "format" "fortify" "fortify3" "pic" "relro" "stackclashprotection" "stackprotector"
        "strictoverflow" "zerocallusedregs"
      ];
      others = [
        "glibcxxassertions" "libcxxhardeningextensive" "libcxxhardeningfast" "nostrictaliasing" "pacret"
        "pie" "shadowstack" "strictflexarrays1" "strictflexarrays3" "trivialautovarinit"
      ];
      listed = key: map (flag:
        assert lib.assertOneOf "each of ${key} in ${name}" flag (usual ++ others ++ [ "all" ]); flag)
        (attrs.${key} or [ ]);
      disabled = listed "hardeningDisable";
      lacks = gcc: clang: lib.versionOlder compiler.version (if compiler.clang then clang else gcc);
      off = disabled
        ++ lib.optional (lib.elem "fortify" disabled || lacks "12" "9") "fortify3"
        ++ lib.optional (lacks "11" "15") "zerocallusedregs";
    in
    lib.optionals (!lib.elem "all" disabled) (lib.subtractLists off (lib.unique (usual ++ listed "hardeningEnable")));

  describe = builder: name: attrs:
    let
      structured = attrs.__structuredAttrs or false;
      checked = attrs.doCheck or (builder == "python") || attrs.doInstallCheck or false;
      present = lib.filterAttrs (_: value: value != null);
      shellValue = key: value:
        if isList value then toWords value
        else if !isAttrs value || value ? outPath || value ? __toString then toText value
        else if structured then mapAttrs (_: toText) value
        else throw "the attribute '${key}' of ${name} is a set, which cannot be exported";
    in
    {
      kind = "derivation";
      inherit builder name structured;
      outputs = attrs.outputs or [ "out" ];
      hardening = hardeningOf name attrs;
      links = toWords (attrs.kilnLinks or [ ]);
      inputs = mapAttrs (_: toWords)
        (builtins.intersectAttrs (lib.genAttrs (roles ++ lib.optionals checked checkRoles) lib.id) attrs);
      env = mapAttrs (_: toText) (present (attrs.env or { }));
      attrs = mapAttrs shellValue (present (removeAttrs attrs (roles ++ checkRoles ++ private)));
    };

  # `recipe` takes the final attributes and gives them.
  makeDerivation = builder: recipe:
    let
      attrs = recipe (implied // attrs // { finalPackage = package; inherit overrideAttrs; });
      name = attrs.name or "${attrs.pname}-${toString attrs.version}";
      implied = {
        inherit name;
        outputs = [ "out" ];
        doCheck = builder == "python";
        doInstallCheck = builder == "python" && attrs.doCheck or true;
        meta = { };
        passthru = { };
      } // lib.genAttrs (roles ++ checkRoles ++ [ "patches" ]) (_: [ ]);

      # `changes` is a set, `old: set` or `final: old: set`.
      overrideAttrs = changes: makeDerivation builder (final:
        let
          old = recipe final;
          once = lib.toFunction changes (implied' // old);
          implied' = removeAttrs implied [ "name" "doCheck" "doInstallCheck" ];
        in
        old // (if lib.isFunction once then changes final (implied' // old) else once));

      node = describe builder name attrs;
      package = packageOf node (lib.genAttrs node.outputs lib.id)
        (implied // attrs // attrs.passthru or { } // {
          inherit overrideAttrs;
          overridePythonAttrs = overrideAttrs;
          kilnNode = idOf node;
          kilnAttrs = attrs;
        });
    in
    package;
in
rec {
  inherit toText usePath;

  # `builder` is "stdenv" or "python".
  derivation = builder: recipe: makeDerivation builder (lib.toFunction recipe);

  fetch = node: attrs: packageOf (node // { kind = "fetch"; }) { out = "out"; } attrs;

  # Something that the machine must have. All its outputs are one prefix, and overriding it changes
  # nothing. Two outputs ask for more than the others, and so keep their names: see inputs.cpp.
  input = scope: name: facts:
    let
      outputs = lib.genAttrs [ "out" "bin" "dev" "lib" "include" "stubs" ] (_: "out")
        // lib.genAttrs [ "static" "cxxdev" ] lib.id;
      package = packageOf { kind = "input"; inherit name scope; } outputs ({
        pname = name;
        outputs = [ "out" ];
        all = [ package ];
        src = input "source" "${name}.src" { name = "source"; };
        override = _: package;
        overrideAttrs = _: package;
        overridePythonAttrs = _: package;
      } // facts);
    in
    package;
}

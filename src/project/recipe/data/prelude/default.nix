# What stands in for nixpkgs. It is plain Nix, so that the tests can run it under real Nix too.
#
# Nothing here builds or looks at the machine. Each package becomes a node, a JSON description
# with an id, and its path is a marker that holds the id: see graph.h.
{
  # The machine, the names in the catalog and the command line: see MakeRequest in evaluate.cpp.
  request,
  # The values of --arg, by name.
  args,
  # `record id node` keeps the node for the builder and returns the id.
  record,
  # Turns a path into a string, and notes that the build needs it.
  usePath,
  # The arguments of the kernel builder's derivation, by build.toml and git: see kernel_arguments.h.
  kernelArguments ? _: { },
}:
let
  lib = import ./lib/default.nix;
  nodes = import ./nodes.nix { inherit lib record usePath; inherit (request) compiler; };
  scopeWith = import ./scope.nix { inherit lib nodes request; };

  recipe = import request.recipe;
  formals = if lib.isFunction recipe then lib.functionArgs recipe else { };
  required = lib.filterAttrs (_: hasDefault: !hasDefault) formals;
  kernelDefaults = lib.mapAttrs (name: value: if name == "src" then /. + value else value)
    (lib.optionalAttrs (required ? extensionName) (kernelArguments null));
  switches = builtins.intersectAttrs required kernelDefaults // builtins.intersectAttrs formals {
    cudaSupport = request.backend == "cuda";
    cudnnSupport = args.cudaSupport or (request.backend == "cuda");
    rocmSupport = request.backend == "rocm";
  } // args;
  callIn = scope: if lib.isFunction recipe then scope.callPackage recipe switches else recipe;

  pkgs = scopeWith { };
  result = callIn pkgs;
  package =
    if result ? kilnNode then result
    else throw "${request.recipe} gives a ${builtins.typeOf result}, not a package to build";

  # Tests in `passthru` take the package itself as an argument, under its name in nixpkgs.
  ownNames = [ (lib.getName package) ] ++ lib.optional (!pkgs ? ${request.ownName} || request.catalog.packages ? ${request.ownName}) request.ownName;
  tested = callIn (scopeWith (lib.genAttrs ownNames (_: package)));
  checks = removeAttrs tested.passthru [ "tests" ] // tested.passthru.tests or { };
  # A set of tests may hold further sets, callPackage's `override`, and other packages of nixpkgs.
  checksIn = value:
    if value ? kilnNode then [ value.kilnNode ]
    else lib.optionals (builtins.isAttrs value && !lib.isDerivation value) (lib.concatMap checksIn (lib.attrValues value));
  findCheck = name:
    let
      path = lib.splitString "." name;
      found = lib.attrByPath path (lib.attrByPath path null checks) tested.passthru;
      all = checksIn found;
      known = lib.optional (tested.passthru ? gpuCheck) "gpuCheck"
        ++ lib.remove "override" (lib.attrNames (tested.passthru.tests or { }));
    in
    if all != [ ] then all
    else throw "--check: the recipe has no check '${name}'. It has: ${
      if known == [ ] then "none" else lib.concatStringsSep ", " known}";

  # "broken = !cudaSupport; (default.nix:12)"
  quote = name: set:
    let
      place = builtins.unsafeGetAttrPos name set;
      line = lib.elemAt (lib.splitString "\n" (builtins.readFile place.file)) (place.line - 1);
    in
    lib.optionalString (place != null)
      ": ${lib.trim line} (${baseNameOf place.file}:${toString place.line})";
  conditions = lib.attrNames (lib.filterAttrs (_: lib.id) package.passthru.brokenConditions or { });
  disabled = package.kilnAttrs.disabled or false;
  broken =
    lib.optionals (package.meta.broken or false)
      (if conditions != [ ] then conditions else [ "marked broken${quote "broken" package.meta}" ])
    ++ lib.optional disabled
      "disabled for Python ${request.python}${quote "disabled" package.kilnAttrs}"
    ++ lib.optional (!lib.availableOn request package)
      "not supported on ${request.system}, by meta.platforms or meta.badPlatforms";
in
{
  nixpkgs = _: pkgs;
  inherit formals;
  # Apart from the plan, since it says where the files come from that the plan may need.
  identity = {
    pname = lib.getName package;
    version = toString (lib.getVersion package);
  };
  plan = {
    root = package.kilnNode;
    checks = lib.unique (lib.concatMap findCheck request.checks);
    cudaAndRocm = switches.cudaSupport or pkgs.config.cudaSupport
      && switches.rocmSupport or pkgs.config.rocmSupport;
    inherit broken disabled;
  };
}

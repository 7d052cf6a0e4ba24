# The package set: every name that a recipe can take as an argument. `own` is added to it.
{ lib, nodes, request }:
own:
let
  inherit (request) cuda rocm;
  stdenv = import ./stdenv.nix { inherit lib nodes request; };
  builders = import ./builders.nix { inherit lib nodes pkgs; };
  cudaSupport = request.backend == "cuda";
  rocmSupport = request.backend == "rocm";

  # The inputs in one table of the catalog. `facts` holds what recipes ask of some of them.
  inputsOf = scope: facts:
    let
      inputs = lib.mapAttrs make request.catalog.${scope};
      make = name: entry:
        let
          platforms = if scope == "packages" then lib.platforms.all else lib.platforms.linux;
          available = entry.available && lib.elem request.system platforms;
        in
        if entry.alias != "" then lib.attrByPath (lib.splitString "." entry.alias) null (inputs // sets)
        else nodes.input scope name ({
          inherit (entry) version;
          optional-dependencies = lib.mapAttrs (_: map (extra: pkgs.${extra})) entry.extras;
          meta = {
            inherit available platforms;
            badPlatforms = [ ];
            broken = false;
            unsupported = !available;
            mainProgram = if entry.program == "" then name else entry.program;
          };
        } // facts.${name} or { });
    in
    inputs;

  cudaFlags = rec {
    cudaCapabilities = cuda.capabilities;
    cudaForwardCompat = lib.any (lib.hasSuffix "+PTX") cudaCapabilities;
    isJetsonBuild = false;
    dropDots = lib.replaceStrings [ "." "+PTX" ] [ "" "" ];
    dropDot = dropDots;
    realArches = map (capability: "sm_${dropDots capability}") cudaCapabilities;
    virtualArches = map (capability: "compute_${dropDots capability}") cudaCapabilities;
    realArchs = realArches;
    arches = realArches;
    gencode = lib.zipListsWith (virtual: real: "-gencode=arch=${virtual},code=${real}") virtualArches realArches;
    gencodeString = toString gencode;
    cmakeCudaArchitectures = map dropDots cudaCapabilities;
    cmakeCudaArchitecturesString = lib.concatStringsSep ";" cmakeCudaArchitectures;
  };

  sets = {
    cudaPackages = inputsOf "cudaPackages" { cudatoolkit = { inherit (stdenv) cc; }; } // rec {
      inherit cudaFlags;
      inherit (builders) writeGpuTestPython;
      inherit (pkgs) autoAddDriverRunpath;
      flags = cudaFlags;
      backendStdenv = stdenv;
      cudaVersion = lib.versions.majorMinor cuda.version;
      cudaMajorMinorVersion = cudaVersion;
      cudaMajorMinorPatchVersion = lib.versions.pad 3 cuda.version;
      cudaMajorVersion = lib.versions.major cuda.version;
      cudaOlder = lib.versionOlder cudaVersion;
      cudaAtLeast = lib.versionAtLeast cudaVersion;
    };

    rocmPackages = inputsOf "rocmPackages" {
      clr = { gpuTargets = rocm.targets; localGpuTargets = rocm.targets; icd = sets.rocmPackages.clr; };
    } // {
      inherit stdenv;
      llvm = sets.llvmPackages // { clang = sets.rocmPackages.clr; rocmClangStdenv = stdenv; };
    };

    llvmPackages = { inherit (pkgs) clang openmp; inherit (stdenv.cc) bintools; inherit stdenv; };
    darwin = { inherit (pkgs) libobjc; apple_sdk.frameworks = { inherit (pkgs) Accelerate CoreServices; }; };
  };

  gpuFacts = { inherit cudaSupport rocmSupport; inherit (sets) cudaPackages rocmPackages; };
  blasWith = provider: {
    inherit provider;
    implementation = lib.getName provider;
    isILP64 = false;
    override = changes: pkgs.blas // blasWith (changes.blasProvider or provider);
  };
  pythonVersion = lib.versions.majorMinor request.python;
  pythonTests = {
    pythonOlder = lib.versionOlder pythonVersion;
    pythonAtLeast = lib.versionAtLeast pythonVersion;
    isPy3k = true;
    isPy27 = false;
    isPyPy = false;
  } // lib.listToAttrs (map (minor: lib.nameValuePair "isPy3${minor}" (pythonVersion == "3.${minor}"))
    (map toString (lib.range 7 15)));

  packages = inputsOf "packages" {
    torch = gpuFacts // {
      inherit stdenv;
      cudaCapabilities = lib.optionals cudaSupport cuda.capabilities;
      rocmArchs = rocm.targets;
      gpuTargetString = lib.concatStringsSep ";" (if rocmSupport then rocm.targets else cuda.capabilities);
      blasProvider = pkgs.blas.provider;
      cxx11Abi = request.cxx11Abi;
    };
    magma = gpuFacts;
    mpi = gpuFacts // { inherit (sets.cudaPackages) cudatoolkit; };
    blas = blasWith pkgs.openblas;
    lapack = { provider = pkgs.openblas; implementation = "openblas"; isILP64 = false; };
    addDriverRunpath.driverLink = "${nodes.input "toolchain" "driverLink" { }}";
  };

  python = nodes.input "toolchain" "python" (pythonTests // rec {
    inherit pkgs pythonVersion;
    version = request.python;
    executable = "python";
    interpreter = "${python}/bin/python";
    libPrefix = "python${pythonVersion}";
    sitePackages = "lib/${libPrefix}/site-packages";
    pythonForBuild = python;
    pythonOnBuildForHost = python;
    withPackages = choose: builders.pythonWith (choose pkgs);
    meta.mainProgram = "python";
  });

  buildPythonPackage = lib.makeOverridable (_: nodes.derivation "python") { };

  # An argument that is not known here and has no default becomes an input that nothing maps, which
  # counts as missing once the recipe uses it. A sibling file that is absent does the same.
  callPackage = recipe: overrides:
    let
      function = if lib.isFunction recipe then recipe else import recipe;
      formals = lib.functionArgs function;
      unmapped = lib.mapAttrs (name: _: nodes.input "unmapped" name { version = "0"; })
        (lib.filterAttrs (_: hasDefault: !hasDefault) formals);
    in
    if !lib.isFunction recipe && !builtins.pathExists recipe
    then { type = "derivation"; name = "source"; outPath = nodes.usePath recipe; }
    else lib.makeOverridable function (unmapped // builtins.intersectAttrs formals pkgs // overrides);

  sameAs = value: names: lib.genAttrs names (_: value);

  pkgs = packages // sets // pythonTests
    // removeAttrs builders [ "pythonWith" "writeGpuTestPython" ]
    // import ./fetchers.nix { inherit lib nodes pkgs; }
    // sameAs stdenv [ "stdenv" "stdenvNoCC" "gccStdenv" "gcc11Stdenv" "gcc12Stdenv" "gcc13Stdenv" "gcc14Stdenv" ]
    // sameAs python [ "python" "python3" ]
    // sameAs pkgs [ "pkgs" "buildPackages" "pythonPackages" "python3Packages" ]
    // sameAs buildPythonPackage [ "buildPythonPackage" "buildPythonApplication" ]
    // sameAs (_: null) [ "nix-update-script" "gitUpdater" "unstableGitUpdater" ]
    // {
      inherit lib callPackage;
      inherit (request) system;
      gcc = stdenv.cc;
      config = { inherit cudaSupport rocmSupport; cudaCapabilities = cuda.capabilities; allowUnfree = true; };
      stdenvAdapters.useLibsFrom = _: lib.id;
      toPythonModule = lib.id;
      toPythonApplication = lib.id;
    }
    // own;
in
pkgs

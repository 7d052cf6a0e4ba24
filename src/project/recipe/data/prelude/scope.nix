# The package set: every name that a recipe can take as an argument. `own` is added to it.
{ lib, nodes, request }:
own:
let
  inherit (request) cuda rocm;
  stdenv = import ./stdenv.nix { inherit lib nodes request; };
  builders = import ./builders.nix { inherit lib nodes pkgs; };
  cudaSupport = request.backend == "cuda";
  rocmSupport = request.backend == "rocm";

  unmapped = name: nodes.input "unmapped" name {
    version = "0";
    optional-dependencies = lib.genAttrs request.mentioned.extras (_: [ (unmapped name) ]);
  };

  # The inputs in one table of the catalog. `facts` holds what recipes ask of some of them.
  inputsOf = scope: facts:
    let
      inputs = lib.mapAttrs make request.catalog.${scope};
      make = name: entry:
        let
          platforms = if scope == "packages" then lib.platforms.all else lib.platforms.linux;
          available = entry.available && lib.elem request.system platforms;
        in
        if entry.alias != ""
        then lib.attrByPath (lib.splitString "." entry.alias) null (inputs // sets // lib.optionalAttrs (scope == "packages") own)
        else nodes.input scope name ({
          inherit (entry) version;
          optional-dependencies =
            lib.genAttrs request.mentioned.extras (extra: [ (nodes.input "extra" "${name}[${extra}]" { }) ])
            // lib.mapAttrs (_: map (extra: pkgs.${extra} or (unmapped extra))) entry.extras;
          meta = {
            inherit available platforms;
            badPlatforms = [ ];
            broken = false;
            unsupported = !available;
            mainProgram = if entry.program == "" then name else entry.program;
          };
        } // lib.optionalAttrs (scope == "cudaPackages") cudaOutputNames // facts.${name} or { });
    in
    inputs;

  # Each of NVIDIA's packages says which of its outputs holds what.
  cudaOutputNames = {
    outputBin = "bin";
    outputDev = "dev";
    outputInclude = "include";
    outputLib = "lib";
    outputStatic = "static";
    outputStubs = "stubs";
  };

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

  cudaVersions = version: rec {
    cudaVersion = lib.versions.majorMinor version;
    cudaMajorMinorVersion = cudaVersion;
    cudaMajorMinorPatchVersion = lib.versions.pad 3 version;
    cudaMajorVersion = lib.versions.major version;
    cudaOlder = lib.versionOlder cudaVersion;
    cudaAtLeast = lib.versionAtLeast cudaVersion;
  };

  # The CUDA that a library was linked with, which recipes compare with their own.
  cudaPackagesOf = name:
    let version = request.catalog.packages.${name}.otherCuda;
    in sets.cudaPackages // lib.optionalAttrs (version != "") (cudaVersions version // {
      cudatoolkit = nodes.input "unmapped" "cudatoolkit-${version}" { inherit version; };
    });

  sets = {
    cudaPackages = inputsOf "cudaPackages" { cudatoolkit = { inherit (stdenv) cc; }; }
      // cudaVersions cuda.version // {
        inherit cudaFlags pkgs;
        writeGpuTestPython = {
          __functor = _: builders.writeGpuTestPython;
          override = _: builders.writeGpuTestPython;
        };
        inherit (pkgs) autoAddDriverRunpath;
        flags = cudaFlags;
        backendStdenv = stdenv;
      };

    rocmPackages = inputsOf "rocmPackages" {
      clr = { gpuTargets = rocm.targets; localGpuTargets = rocm.targets; icd = sets.rocmPackages.clr; };
      composable_kernel.anyMfmaTarget = lib.any (lib.hasPrefix "gfx9") (lib.subtractLists [ "gfx900" "gfx906" ] rocm.targets);
    } // {
      inherit stdenv;
      llvm = sets.llvmPackages // { clang = sets.rocmPackages.clr; rocmClangStdenv = stdenv; };
    };

    # Crates are not fetched: the user vendors them.
    rustPlatform = { inherit (pkgs) bindgenHook cargoSetupHook; }
      // sameAs (_: nodes.input "source" "cargoDeps" { }) [ "fetchCargoVendor" "fetchCargoTarball" "importCargoLock" ];
    llvmPackages = { inherit (pkgs) clang llvm openmp; inherit (stdenv.cc) bintools; inherit stdenv; };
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
      rocmtoolkit_joined = sets.rocmPackages.clr;
      inherit (pkgs) triton;
    };
    triton = gpuFacts;
    numpy.coreIncludeDir =
      let core = if lib.versions.major packages.numpy.version == "1" then "core" else "_core";
      in "${packages.numpy}/${python.sitePackages}/numpy/${core}/include";
    magma = gpuFacts // { cudaPackages = cudaPackagesOf "magma"; };
    mpi = gpuFacts // { cudaPackages = cudaPackagesOf "mpi"; inherit (cudaPackagesOf "mpi") cudatoolkit; };
    blas = blasWith pkgs.openblas;
    lapack = { provider = pkgs.openblas; implementation = "openblas"; isILP64 = false; };
    addDriverRunpath.driverLink = "${nodes.input "toolchain" "driverLink" { }}";
  };

  python = nodes.input "toolchain" "python" (pythonTests // rec {
    inherit pythonVersion;
    pkgs = pythonPackages;
    version = request.python;
    executable = "python";
    interpreter = "${python}/bin/python";
    libPrefix = "python${pythonVersion}";
    sitePackages = "lib/${libPrefix}/site-packages";
    pythonForBuild = python;
    pythonOnBuildForHost = python;
    withPackages = choose: builders.pythonWith (choose pythonPackages);
    meta.mainProgram = "python";
  });

  # As with an argument, a name that is not known here is missing once it is used.
  pythonPackages = removeAttrs (lib.genAttrs request.mentioned.words unmapped) (lib.attrNames lib) // pkgs;

  buildPythonPackage = lib.makeOverridable (_: nodes.derivation "python") { };

  # An argument that is not known here and has no default becomes an input that nothing maps, which
  # counts as missing once the recipe uses it. A sibling file that is absent does the same.
  callPackage = recipe: overrides:
    let
      function = if lib.isFunction recipe then recipe else import recipe;
      formals = lib.functionArgs function;
      unknown = lib.mapAttrs (name: _: unmapped name) (lib.filterAttrs (_: hasDefault: !hasDefault) formals);
      exists = builtins.pathExists (if lib.hasSuffix ".nix" (toString recipe) then recipe else recipe + "/default.nix");
    in
    if !lib.isFunction recipe && !exists
    then { type = "derivation"; name = "source"; outPath = nodes.usePath recipe; }
    else lib.makeOverridable function (unknown // builtins.intersectAttrs formals pkgs // overrides);

  sameAs = value: names: lib.genAttrs names (_: value);

  pkgs = packages // sets // pythonTests
    // removeAttrs builders [ "pythonWith" "writeGpuTestPython" ]
    // import ./fetchers.nix { inherit lib nodes pkgs; }
    // sameAs stdenv [ "stdenv" "stdenvNoCC" "gccStdenv" "gcc11Stdenv" "gcc12Stdenv" "gcc13Stdenv" "gcc14Stdenv" ]
    // sameAs python [ "python" "python3" ]
    // sameAs pkgs [
      "pkgs" "buildPackages" "targetPackages" "pkgsBuildBuild" "pkgsBuildHost" "pkgsBuildTarget"
      "pkgsHostHost" "pkgsHostTarget" "pkgsTargetTarget"
    ]
    // sameAs pythonPackages [ "pythonPackages" "python3Packages" ]
    // sameAs callPackage [ "callPackage" "callPackages" ]
    // sameAs buildPythonPackage [ "buildPythonPackage" "buildPythonApplication" ]
    // sameAs (_: null) [ "nix-update-script" "gitUpdater" "unstableGitUpdater" ]
    // {
      inherit lib;
      inherit (stdenv) mkDerivation;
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

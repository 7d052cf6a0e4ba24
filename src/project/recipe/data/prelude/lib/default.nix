# The part of nixpkgs' `lib` that package recipes use. Every function is also at the top level.
let
  sections = {
    trivial = import ./trivial.nix lib;
    lists = import ./lists.nix lib;
    strings = import ./strings.nix lib;
    attrsets = import ./attrsets.nix lib;
    meta = import ./meta.nix lib;
  };

  component = index: version: builtins.elemAt (builtins.splitVersion version) index;
  leading = count: version: builtins.concatStringsSep "." (lib.take count version);

  on = kernel: map (cpu: "${cpu}-${kernel}");

  lib = with sections; trivial // lists // strings // attrsets // meta // sections // {
    asserts = { inherit (trivial) assertMsg assertOneOf; };
    fixedPoints = { inherit (trivial) fix; };
    sources = { inherit (trivial) cleanSource cleanSourceWith; };

    systems.equals = a: b: a.system == b.system;

    versions = {
      inherit (builtins) splitVersion;
      major = component 0;
      minor = component 1;
      patch = component 2;
      majorMinor = version: leading 2 (builtins.splitVersion version);
      pad = count: version:
        leading count (builtins.splitVersion version ++ lib.replicate count "0");
    };

    platforms = rec {
      linux = on "linux" [ "x86_64" "aarch64" "powerpc64le" "riscv64" ];
      darwin = on "darwin" [ "x86_64" "aarch64" ];
      windows = on "windows" [ "x86_64" ];
      freebsd = on "freebsd" [ "x86_64" ];
      unix = linux ++ darwin ++ freebsd;
      all = unix ++ windows;
      none = [ ];
      x86_64 = builtins.filter (lib.hasPrefix "x86_64-") all;
      x86 = x86_64;
      aarch64 = builtins.filter (lib.hasPrefix "aarch64-") all;
    };

    # Only `meta` names these, in attributes that no build reads.
    licenses = { };
    maintainers = { };
    sourceTypes = { };
    teams = { };

    fakeHash = "sha256-AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";
    fakeSha256 = lib.concatStrings (lib.replicate 64 "0");
  };
in
lib

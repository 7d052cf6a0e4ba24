{ lib, nodes, request }:
let
  cpu = lib.head (lib.splitString "-" request.system);
  isLinux = lib.hasSuffix "-linux" request.system;
  isClang = request.compiler.clang;

  tests = {
    inherit isLinux;
    isDarwin = !isLinux;
    isx86_64 = cpu == "x86_64";
    isAarch64 = cpu == "aarch64";
    is64bit = true;
  } // lib.genAttrs [ "is32bit" "isi686" "isAarch32" "isCygwin" "isFreeBSD" "isBigEndian" ] (_: false);

  platform = tests // {
    inherit (request) system;
    config = if isLinux then "${cpu}-unknown-linux-gnu" else "${cpu}-apple-darwin";
    parsed = { cpu = { name = cpu; bits = 64; }; kernel.name = if isLinux then "linux" else "darwin"; };
    uname = { processor = cpu; system = if isLinux then "Linux" else "Darwin"; };
    extensions = { sharedLibrary = if isLinux then ".so" else ".dylib"; staticLibrary = ".a"; executable = ""; };
    canExecute = other: other.system == request.system;
    darwinArch = if tests.isAarch64 then "arm64" else cpu;
    isAarch = tests.isAarch64;
    isx86 = tests.isx86_64;
    isPower = cpu == "powerpc64le";
    isPower64 = cpu == "powerpc64le";
    isRiscV = cpu == "riscv64";
    isRiscV64 = cpu == "riscv64";
    isGnu = isLinux;
    isUnix = true;
    isLittleEndian = true;
  } // lib.genAttrs [ "isAndroid" "isLoongArch64" "isMinGW" "isMusl" "isStatic" "isWindows" ] (_: false);

  cc = nodes.input "toolchain" "cc" {
    inherit cc isClang;
    inherit (request.compiler) version;
    isGNU = !isClang;
    targetPrefix = "";
    libc = nodes.input "toolchain" "libc" { };
    bintools = nodes.input "toolchain" "bintools" { targetPrefix = ""; };
    meta.mainProgram = "cc";
  };

  stdenv = tests // {
    inherit cc;
    inherit (request) system;
    name = "stdenv";
    hasCC = true;
    shell = "/bin/bash";
    buildPlatform = platform;
    hostPlatform = platform;
    targetPlatform = platform;
    mkDerivation = nodes.derivation "stdenv";
    override = _: stdenv;
  };
in
stdenv

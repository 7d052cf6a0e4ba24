# A CMake library with split outputs.
{ lib, stdenv, cmake, ninja, removeReferencesTo, runCommand, greeter, greeting ? "Hello" }:

stdenv.mkDerivation (finalAttrs: {
  pname = "greeter";
  version = "1.0";
  src = ./src;
  outputs = [ "out" "dev" "lib" ];

  patches = [ ./exclaim.patch ];
  postPatch = ''
    substituteInPlace greeter.c --replace-fail GREETING '"${greeting}"'
  '';

  nativeBuildInputs = [ cmake ninja removeReferencesTo ];
  cmakeFlags = [ (lib.cmakeBool "WITH_EXAMPELS" true) "-DCMAKE_BUILD_PARALLEL_LEVEL=2" ];
  env.NIX_CFLAGS_COMPILE = ''-DSHARE="${placeholder "out"}/share"'';

  postInstall = ''
    mkdir $out/share
    echo -n world > $out/share/name
    find $lib -type f -exec remove-references-to -t ${stdenv.cc} '{}' +
  '';

  passthru.tests.consumer = runCommand "consumer" { buildInputs = [ greeter.dev ]; } ''
    echo '#include <greeter.h>
    int main(void) { return greet(); }' > main.c
    $CC main.c -lgreeter -o $out
    $out | grep -F '${greeting}, world!'
  '';
})

# A Python package with a C extension.
{
  lib,
  buildPythonPackage,
  python,
  pythonOlder,
  runCommand,
  setuptools,
  packaging,
  pytestCheckHook,
  writableTmpDirAsHomeHook,
  tally,
  relax ? true,
}:

buildPythonPackage (finalAttrs: {
  pname = "tally";
  version = "2.0";
  pyproject = true;
  __structuredAttrs = true;
  disabled = pythonOlder "3.9";
  src = ./src;

  build-system = [ setuptools ];
  dependencies = [ packaging ];
  pythonRelaxDeps = lib.optional relax "packaging";
  pythonRemoveDeps = [ "no-such-project" ];
  env.NIX_CFLAGS_COMPILE = "-DSTEP=2";

  postInstall = ''
    echo 'EDITED = True' >> $out/${python.sitePackages}/tally/__init__.py
  '';

  nativeCheckInputs = [ pytestCheckHook writableTmpDirAsHomeHook ];
  preCheck = "rm -r tally";
  disabledTests = [ "needs and gpu" ];
  pythonImportsCheck = [ "tally" ];

  passthru = {
    gpuCheck = tally.overridePythonAttrs { disabledTests = [ ]; };
    tests.clean-import = runCommand "clean-import" {
      nativeBuildInputs = [ (python.withPackages (_: [ finalAttrs.finalPackage ])) ];
    } ''
      python -c 'import tally; assert tally.EDITED'
      touch $out
    '';
  };

  meta.maintainers = [ lib.maintainers.never-read ];
})

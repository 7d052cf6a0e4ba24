lib: rec {
  getExe' = package: program: "${lib.getBin package}/bin/${program}";
  getExe = package: getExe' package (package.meta.mainProgram or (lib.getName package));
  availableOn = platform: package:
    builtins.elem platform.system (package.meta.platforms or [ platform.system ])
    && !builtins.elem platform.system (package.meta.badPlatforms or [ ]);
  hiPrio = lib.id;
  lowPrio = lib.id;
}

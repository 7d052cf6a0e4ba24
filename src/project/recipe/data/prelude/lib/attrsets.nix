lib:
let
  # The first of these outputs that the package has, unless one was chosen already.
  firstOutput = outputs: package:
    let present = builtins.filter (output: package ? ${output}) outputs;
    in if present == [ ] || package.outputSpecified or false then package
    else package.${builtins.head present};
in
rec {
  inherit (builtins)
    attrNames attrValues catAttrs getAttr hasAttr intersectAttrs listToAttrs mapAttrs removeAttrs
    zipAttrsWith;

  nameValuePair = name: value: { inherit name value; };
  optionalAttrs = condition: set: if condition then set else { };
  genAttrs = names: function: listToAttrs (map (name: nameValuePair name (function name)) names);
  getAttrs = names: set: genAttrs names (name: set.${name});
  attrVals = names: set: map (name: set.${name}) names;
  attrsToList = mapAttrsToList nameValuePair;
  mapAttrsToList = function: set: attrValues (mapAttrs function set);
  mapAttrs' = function: set: listToAttrs (mapAttrsToList function set);
  concatMapAttrs = function: set: mergeAttrsList (mapAttrsToList function set);
  mergeAttrsList = builtins.foldl' lib.mergeAttrs { };
  filterAttrs = predicate: set:
    getAttrs (builtins.filter (name: predicate name set.${name}) (attrNames set)) set;
  attrByPath = path: fallback: set:
    if path == [ ] then set
    else if set ? ${builtins.head path}
    then attrByPath (builtins.tail path) fallback set.${builtins.head path}
    else fallback;
  recursiveUpdate = old: new:
    old // mapAttrs (name: value:
      if builtins.isAttrs value && builtins.isAttrs (old.${name} or null)
      then recursiveUpdate old.${name} value
      else value) new;
  recurseIntoAttrs = lib.id;

  isDerivation = value: value.type or null == "derivation";
  getOutput = output: firstOutput [ output "out" ];
  getBin = getOutput "bin";
  getDev = getOutput "dev";
  getLib = getOutput "lib";
  getMan = getOutput "man";
  getInclude = firstOutput [ "include" "dev" "out" ];
  getStatic = firstOutput [ "static" "lib" "out" ];
}

lib: rec {
  inherit (builtins)
    add sub bitAnd bitOr bitXor deepSeq seq trace lessThan pathExists readFile fromJSON toJSON
    isAttrs isBool isFloat isInt isList isPath isString;

  id = value: value;
  const = value: _: value;
  flip = function: a: b: function b a;
  pipe = builtins.foldl' (value: function: function value);
  fix = function: let result = function result; in result;
  min = a: b: if b < a then b else a;
  max = a: b: if a < b then b else a;
  mod = a: b: a - a / b * b;
  xor = a: b: a != b;
  mergeAttrs = a: b: a // b;
  boolToString = toJSON;
  boolToYesNo = flag: if flag then "yes" else "no";
  defaultTo = fallback: value: if value == null then fallback else value;
  mapNullable = function: value: if value == null then null else function value;

  isFunction = value: builtins.isFunction value || value ? __functor;
  toFunction = value: if isFunction value then value else const value;
  functionArgs = function:
    builtins.functionArgs (if function ? __functor then function.__functor function else function);

  warn = builtins.warn or trace;
  warnIf = condition: message: if condition then warn message else id;
  warnIfNot = condition: warnIf (!condition);
  throwIf = condition: message: value: if condition then throw message else value;
  throwIfNot = condition: throwIf (!condition);
  assertMsg = condition: message: throwIfNot condition message true;
  assertOneOf = name: value: choices:
    assertMsg (builtins.elem value choices)
      "${name} must be one of ${toJSON choices}, not ${toJSON value}";

  importJSON = file: fromJSON (readFile file);
  importTOML = file: fromTOML (readFile file);
  # A source tree is always copied whole, but for version control folders.
  cleanSource = id;
  cleanSourceWith = { src, ... }: src;

  # The function's result gets `override`, which calls it again with some arguments changed.
  makeOverridable = function: arguments:
    let
      result = function arguments;
      override = changes: makeOverridable function (arguments // toFunction changes arguments);
    in
    if isAttrs result then result // { inherit override; }
    else if isFunction result then { __functor = _: result; inherit override; }
    else result;
}

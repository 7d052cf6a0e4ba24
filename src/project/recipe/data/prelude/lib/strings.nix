lib:
let
  inherit (builtins) filter isString match split;
  letters = alphabet: lib.stringToCharacters alphabet;
  lower = letters "abcdefghijklmnopqrstuvwxyz";
  upper = letters "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  choose = flag: yes: no: if flag then yes else no;
  nameAndVersion = package: builtins.parseDrvName (package.name or package);
in
rec {
  inherit (builtins)
    compareVersions concatStringsSep replaceStrings splitVersion stringLength substring;

  optionalString = condition: text: if condition then text else "";
  concatStrings = concatStringsSep "";
  concatMapStrings = concatMapStringsSep "";
  concatMapStringsSep = separator: function: list: concatStringsSep separator (map function list);
  concatLines = concatMapStrings (line: line + "\n");
  join = concatStringsSep;
  intersperse = separator: list: lib.drop 1 (builtins.concatMap (value: [ separator value ]) list);

  stringToCharacters = text: builtins.genList (i: substring i 1 text) (stringLength text);
  splitString = separator: text: filter isString (split (escapeRegex separator) (toString text));
  toLower = replaceStrings upper lower;
  toUpper = replaceStrings lower upper;
  replaceString = from: to: replaceStrings [ from ] [ to ];
  trim = text: lib.defaultTo "" (builtins.head (match "[[:space:]]*(.*[^[:space:]])?[[:space:]]*" text));
  toInt = text:
    let number = builtins.fromJSON text;
    in lib.throwIfNot (builtins.isInt number) "'${text}' is not an integer" number;
  fileContents = file: removeSuffix "\n" (builtins.readFile file);

  hasPrefix = prefix: text: substring 0 (stringLength prefix) text == prefix;
  hasSuffix = suffix: text:
    substring (lib.max 0 (stringLength text - stringLength suffix)) (-1) text == suffix;
  hasInfix = part: text: part == "" || replaceString part "" text != text;
  removePrefix = prefix: text:
    if hasPrefix prefix text then substring (stringLength prefix) (-1) text else text;
  removeSuffix = suffix: text:
    if hasSuffix suffix text then substring 0 (stringLength text - stringLength suffix) text
    else text;

  escape = characters: replaceStrings characters (map (c: "\\" + c) characters);
  escapeRegex = escape (letters "\\.[{()*+?|^$");
  escapeShellArg = word: "'" + replaceString "'" "'\\''" (toString word) + "'";
  escapeShellArgs = concatMapStringsSep " " escapeShellArg;

  versionOlder = a: b: compareVersions a b < 0;
  versionAtLeast = a: b: compareVersions a b >= 0;
  getName = package: package.pname or (nameAndVersion package).name;
  getVersion = package: package.version or (nameAndVersion package).version;

  makeSearchPath = folder: packages:
    concatMapStringsSep ":" (package: "${package}/${folder}") (lib.remove null packages);
  makeSearchPathOutput = output: folder: packages:
    makeSearchPath folder (map (lib.getOutput output) packages);
  makeBinPath = makeSearchPathOutput "bin" "bin";
  makeIncludePath = makeSearchPathOutput "dev" "include";
  makeLibraryPath = makeSearchPathOutput "lib" "lib";

  cmakeOptionType = type: name: value: "-D${name}:${toUpper type}=${value}";
  cmakeFeature = cmakeOptionType "string";
  cmakeBool = name: flag: cmakeOptionType "bool" name (choose flag "TRUE" "FALSE");
  mesonOption = name: value: "-D${name}=${value}";
  mesonBool = name: flag: mesonOption name (lib.boolToString flag);
  mesonEnable = name: flag: mesonOption name (choose flag "enabled" "disabled");
  enableFeature = flag: name: choose flag "--enable-" "--disable-" + name;
  withFeature = flag: name: choose flag "--with-" "--without-" + name;
  enableFeatureAs = flag: name: value: enableFeature flag name + optionalString flag "=${value}";
  withFeatureAs = flag: name: value: withFeature flag name + optionalString flag "=${value}";
}

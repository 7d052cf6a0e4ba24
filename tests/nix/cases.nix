# Each attribute is a case. language_test.cpp requires our JSON for it to be that of real Nix.
with builtins;
let
  lib = import ../../src/project/recipe/data/prelude/lib;
  fails = value: !(tryEval (deepSeq value true)).success;
  f = x: x;
in
{
  numbers = [ (1 + 2 * 3) (7 / 2) (-7 / 2) (7 / 2.0) (2 - 3 - 4) (- 2 * 3) 1.5e3 .5 (1 == 1.0) (floor (-1.5)) (ceil 1.2) (bitXor 5 3) ];
  logic = [ (true -> false) (false -> throw "unused") (!true || true) (false -> false -> false) (1 < 2 == true) (!{ } ? a) ];
  comparison = [ ("a" < "b") (2 >= 2) (2 > 3) (1 <= 0.5) ([ 1 2 ] < [ 1 3 ]) ([ 1 ] < [ 1 0 ]) (null != false) (./a == ./b/../a) ];
  names = let a-b = 1; a' = 2; a = 5; b = 3; in [ a-b a' (a - b) (a -b) { or = 1; }.or ];
  uris = [ x:x https://example.org/a?b=c ((x: x) 1) ];
  paths = map baseNameOf [ ./a/b.c a/b (./a + "/b") (./a + "b") ./${"x"}/y${"z"} (dirOf ./a/b) ];
  comments = 1 /* two * / */ + # three
    4;

  strings = [ "a\nb\t\\\"\$" "$${a}" "\${a}" "$" "a${"b${"c"}"}d" "é" "${"}"}" ];
  indented = [
    ''
      one
        two ${"three\nfour"}

      ''${five} ''$six '''seven''' ''\n''\t $${eight}
    ''
    ''  first
        second''
    ''
        ${"only"}
      end
      ''
    ''''
  ];
  coercion = map toString [ true false null 1 1.5 [ 1 [ ] [ 2 "x" ] null true ] { outPath = "/p"; } { __toString = self: self.a; a = "b"; } ];

  sets = [ { a.b.c = 1; a.d = 2; a = { e = 3; }; } { "a b" = 1; ${"c"} = 2; ${null} = 3; "${"d"}e".f = 4; } ({ a = 1; b = 1; } // { b = 2; c = 2; }) ];
  selection = [ ({ a = 1; }.a.b or 2) ({ a.b = throw "unused"; } ? a.b) ({ }.${"x"} or 3) (1 ? a) ];
  recursion = let x = 1; in [ (rec { a = b; b = x; }) (rec { inherit x; y = x + 1; }) (let inherit (s) a; s = { a = 4; }; in a) (let { body = z; z = 5; }) ];
  scopes = let a = 1; in [ (with { a = 2; b = 3; }; [ a b ]) (with { b = 1; }; with { b = 2; }; b) (with { c = 1; }; (x: with { }; c) 0) (with (throw "unused"); 1) ];
  functions = [
    (({ a, b ? a + 1, ... }@all: [ a b (attrNames all) ]) { a = 1; c = 2; })
    ((all@{ a ? all }: a) { })
    (functionArgs ({ a, b ? 1 }: 1))
    ({ __functor = self: x: self.n + x; n = 1; } 2)
  ];
  identity = [
    (f == f)
    ({ inherit f; } == { inherit f; })
    ([ f ] == [ f ])
    ({ f = x: x; } == { f = x: x; })
    ({ type = "derivation"; outPath = "/a"; n = 1; } == { type = "derivation"; outPath = "/a"; n = 2; })
  ];
  laziness = [ (length [ (throw "a") ]) (attrNames (mapAttrs (throw "b") { x = 1; })) (length (map (throw "c") [ 1 ])) (seq [ (throw "d") ] 1) (fails [ (throw "e") ]) (fails (assert false; 1)) ];

  listBuiltins = [
    (genList (i: i * i) 4) (foldl' sub 10 [ 1 2 ]) (sort (a: b: a.k < b.k) [ { k = 2; } { k = 1; v = 1; } { k = 1; v = 2; } ])
    (partition (x: x > 1) [ 1 2 3 ]) (concatMap (x: [ x x ]) [ 1 2 ]) (elem 2.0 [ 1 2 ]) (any f [ ]) (all f [ ]) (tail [ 1 2 ])
    (genericClosure { startSet = [ { key = 6; } ]; operator = x: [ { key = x.key / 2; } ]; })
  ];
  setBuiltins = [
    (listToAttrs [ { name = "a"; value = 1; } { name = "a"; value = 2; } ]) (removeAttrs { a = 1; b = 2; } [ "a" "z" ])
    (intersectAttrs { a = 0; } { a = 1; b = 2; }) (catAttrs "a" [ { a = 1; } { } ]) (groupBy (substring 0 1) [ "ab" "b" "ac" ])
    (zipAttrsWith (name: values: values) [ { a = 1; } { a = 2; b = 3; } ]) (unsafeGetAttrPos "a" { a = 1; }).line
  ];
  stringBuiltins = [
    (substring 1 (-1) "abc") (substring 5 1 "abc") (replaceStrings [ "" "a" ] [ "-" "b" ] "ab") (replaceStrings [ "aa" "a" ] [ "1" "2" ] "aaab")
    (match "(a+)(x)?(b*)" "aab") (match "a" "ab") (split "(,)|;" "a,b;") (split "x*" "ab") (parseDrvName "a-b-1.0-rc") (baseNameOf "/a/b/") (dirOf "a")
  ];
  versions = [ (splitVersion "1.2pre3-a") ] ++ map (compareVersions "2.3") [ "2.3" "2.10" "2.3pre1" "2.3a" "2.3.0" "2.03" ];
  hashes = [ (placeholder "out") ] ++ map (name: hashString name "text") [ "md5" "sha1" "sha256" "sha512" ];
  formats = [ (toJSON { b = [ 1.5 null "\n\"" ]; a.outPath = "/p"; }) (fromJSON ''{"a": [1, 2.5, "\u00e9"]}'') (fromTOML "a = [1, 2]\n[b.c]\nd = 0.5") ];
  files = [ (pathExists ./cases.nix) (pathExists ./absent) (readDir ./.)."cases.nix" (substring 0 6 (readFile ./cases.nix)) ];
  machine = [ currentSystem __curPos.line __curPos.column ];
  types = map typeOf [ 1 1.0 "" ./. null true [ ] { } f map (map f) ];

  library = with lib; [
    (intersectLists [ 3 1 ] [ 1 2 3 ]) (subtractLists [ 1 ] [ 1 2 ]) (intersperse 0 [ 1 2 3 ]) (unique [ 1 2 1 ]) (flatten [ 1 [ [ 2 ] ] ])
    (range 2 4) (take 5 [ 1 ]) (drop 1 [ 1 2 ]) (foldr sub 0 [ 5 3 ]) (splitString "." "a.b..c") (trim "  a b\n") (trim " ") (toUpper "a1")
    (hasSuffix "abc" "bc") (removePrefix "v" "v1") (escapeShellArg "it's") (versions.majorMinor "12.8.1") (versions.pad 3 "12.8")
    (getName "hello-1.0") (cmakeBool "X" true) (recursiveUpdate { a.b = 1; } { a.c = 2; }) (filterAttrs (_: id) { a = true; b = false; })
  ];
}

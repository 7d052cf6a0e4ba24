lib: rec {
  inherit (builtins)
    all any concatLists concatMap elem elemAt filter foldl' genList groupBy head length map
    partition sort tail;

  singleton = value: [ value ];
  toList = value: if builtins.isList value then value else [ value ];
  optional = condition: value: optionals condition [ value ];
  optionals = condition: list: if condition then list else [ ];
  replicate = count: value: genList (_: value) count;
  range = first: last: genList (builtins.add first) (lib.max 0 (last - first + 1));

  forEach = lib.flip map;
  imap0 = function: list: genList (i: function i (elemAt list i)) (length list);
  imap1 = function: imap0 (i: function (i + 1));
  foldl = foldl';
  foldr = function: start: list: foldl' (lib.flip function) start (reverseList list);
  fold = foldr;
  flatten = value: if builtins.isList value then concatMap flatten value else [ value ];
  reverseList = list: imap1 (i: _: elemAt list (length list - i)) list;
  zipListsWith = function: a: b: imap0 (i: x: function x (elemAt b i)) (take (length b) a);

  take = count: list: genList (elemAt list) (lib.min count (length list));
  drop = count: list: genList (i: elemAt list (count + i)) (lib.max 0 (length list - count));
  sublist = start: count: list: take count (drop start list);
  last = list: elemAt list (length list - 1);
  init = list: take (length list - 1) list;

  count = predicate: list: length (filter predicate list);
  findFirst = predicate: fallback: list: head (filter predicate list ++ [ fallback ]);
  remove = value: subtractLists [ value ];
  unique = foldl' (seen: value: seen ++ optional (!elem value seen) value) [ ];
  # Both keep the order of their second list.
  intersectLists = wanted: filter (value: elem value wanted);
  subtractLists = unwanted: filter (value: !elem value unwanted);
  naturalSort = sort lib.versionOlder;
}

# Each fetcher comes down to one of three methods: see fetch.h.
{ lib, nodes, pkgs }:
let
  hashOf = args:
    let named = lib.findFirst (name: args ? ${name}) null [ "sha256" "sha512" "sha1" "md5" ];
    in if args ? hash || named == null then { hash = args.hash or ""; algorithm = ""; }
    else { hash = args.${named}; algorithm = named; };

  fetch = method: name: args: details:
    nodes.fetch
      (hashOf args // details // {
        inherit method;
        name = args.name or name;
        postFetch = args.postFetch or "";
        urls = args.urls or [ args.url ];
      })
      (args // args.passthru or { });
  fileName = args: baseNameOf (lib.head (args.urls or [ args.url ]));

  revisionOf = args:
    if (args.tag or null == null) == (args.rev or null == null)
    then throw "a git source needs exactly one of `rev` and `tag`"
    else if args.tag or null != null then "refs/tags/${args.tag}"
    else args.rev;

  checkoutOptions = [ "deepClone" "fetchLFS" "leaveDotGit" "sparseCheckout" ];
  asksFor = args: option: !lib.elem (args.${option} or false) [ false null [ ] ];

  # An archive from the forge, unless something is asked for that only a checkout has.
  fromForge = home: archive: args:
    let
      rev = revisionOf args;
      needsGit = lib.any (asksFor args) (checkoutOptions ++ [ "fetchSubmodules" "forceFetchGit" ]);
      source =
        if needsGit then fetchers.fetchgit ({ fetchSubmodules = false; } // args // { url = "${home}.git"; })
        else fetchers.fetchzip (args // { url = archive rev; });
    in
    source // {
      inherit rev;
      tag = args.tag or null;
      gitRepoUrl = "${home}.git";
      meta.homepage = home;
    };

  fetchers = {
    fetchurl = args: fetch "file" (fileName args) args { executable = args.executable or false; };

    fetchzip = args: fetch "archive" "source" args { stripRoot = args.stripRoot or true; };

    fetchgit = args: fetch "git" "source" args {
      rev = if args ? rev || args ? tag then revisionOf args else "HEAD";
      submodules = args.fetchSubmodules or true;
      unsupported = lib.filter (asksFor args) checkoutOptions;
    };

    fetchFromGitHub = args:
      let home = "${args.protocol or "https"}://${args.githubBase or "github.com"}/${args.owner}/${args.repo}";
      in fromForge home (rev: "${home}/archive/${rev}.tar.gz") args;

    fetchFromGitLab = args:
      let
        site = "${args.protocol or "https"}://${args.domain or "gitlab.com"}";
        project = lib.concatStringsSep "/" (lib.optional (args ? group) args.group ++ [ args.owner args.repo ]);
        encode = lib.replaceStrings [ "%" "/" "." "+" ] [ "%25" "%2F" "%2E" "%2B" ];
      in
      fromForge "${site}/${project}"
        (rev: "${site}/api/v4/projects/${encode project}/repository/archive.tar.gz?sha=${encode rev}")
        args;

    # The builder finds the file in the index that pip is set to use.
    fetchPypi = args:
      let
        tags = "${args.python or "py2.py3"}-${args.abi or "none"}-${args.platform or "any"}";
        ending = if args.format or "" == "wheel" then "-${tags}.whl" else ".${args.extension or "tar.gz"}";
        file = "${args.pname}-${args.version}${ending}";
      in
      fetchers.fetchurl (args // { url = "mirror://pypi/${lib.substring 0 1 args.pname}/${args.pname}/${file}"; });

    fetchpatch = patchFetcher false;
    fetchpatch2 = patchFetcher true;
  };

  # The hash of a patch is taken once it is sorted by file and rid of all but its hunks, so it does
  # not depend on how a forge prints it. fetchpatch2 keeps git's own headers, and with them renames.
  patchFetcher = keepGitHeaders: args:
    let
      quote = lib.escapeShellArg;
      relative = args.relative or null;
      depth = if relative == null then 0 else 1 + lib.length (lib.splitString "/" (lib.removeSuffix "/" relative));
      prefix = lib.defaultTo (lib.mapNullable (_: "") relative) (args.extraPrefix or null);
      each = flag: lib.concatMapStringsSep " " (pattern: "${flag} ${quote pattern}");
    in
    fetchers.fetchurl (args // {
      postFetch = ''
        export LC_ALL=C PATH=${pkgs.patchutils}/bin:$PATH
        ${args.decode or "cat"} < "$out" > whole
        ${lib.optionalString (!keepGitHeaders)
          "sed -i -E '/^(diff|index|rename|copy|(dis)?similarity|(old|new|deleted)( file)? mode) /d' whole"}
        lsdiff ${lib.optionalString (relative != null) "-p1 -i ${quote "${lib.removeSuffix "/" relative}/*"}"} whole |
          sort -u | sed 's/[][*?]/\\&/g' | while IFS= read -r file; do
            filterdiff --clean --include="$file" --strip=${toString (depth + args.stripLen or 0)} ${
              lib.optionalString (prefix != null) "--addoldprefix=a/${quote prefix} --addnewprefix=b/${quote prefix}"} whole
          done > sorted
        filterdiff -p1 ${each "-x" (args.excludes or [ ])} ${each "-i" (args.includes or [ ])} sorted > "$out"
        [ -s "$out" ] || kilnFail "nothing is left of the patch; is it a unified diff?"
        ${lib.optionalString (args.revert or false) "interdiff \"$out\" /dev/null > reverted; mv reverted \"$out\""}
        ${args.postFetch or ""}
      '';
    });
in
fetchers

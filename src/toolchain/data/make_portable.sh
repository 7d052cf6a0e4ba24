#!/bin/sh
# Turns conda-forge's GCC 13 in the current folder into a compiler for manylinux_2_28.
#   $1  a prefix with GCC 7's libstdc++ and libgcc_s, which are that policy's ceiling
#   $2  the source of portable_shims.cpp
#
# Its sysroot already has glibc 2.28. For the C++ library, links go against the old shared one, and
# take only what that lacks from the new static one. Streams, locales and exceptions so stay those
# of the process, shared with Torch; a wholly static libstdc++ breaks them.
set -eu
for compiler in "$PWD"/bin/*-conda-linux-gnu-g++; do tool=${compiler%g++}; done
triplet=$("${tool}g++" -dumpmachine)
cd lib/gcc/"$triplet"/*/

cp libstdc++.a libstdc++_newer.a
# These members hold state that the process must have once. Without them, a symbol that only they
# define stays undefined, and the audit reports it.
"${tool}ar" t libstdc++.a |
  grep -E 'locale|codecvt|^(ctype|globals_io|ios_init|mutex|eh_globals|cow-w?string-inst)\.o' |
  xargs "${tool}ar" dD libstdc++_newer.a
printf '%s\n' "$2" | "${tool}g++" -std=gnu++17 -O2 -fPIC -fno-gnu-unique -c -x c++ - -o shims.o
"${tool}ar" rsD libstdc++_newer.a shims.o

sed 's/%{!static:-rpath [^}]*}/--exclude-libs libstdc++_newer.a/' specs >specs.new
grep -q -e --exclude-libs specs.new
rm specs shims.o libstdc++.so libgcc_s.so.1
mv specs.new specs
cp "$1/lib/libgcc_s.so.1" libgcc_s.so.1
cp "$1/lib/libstdc++.so.6" libstdc++_old.so
echo 'GROUP ( -lstdc++_old -lstdc++_newer )' >libstdc++.so

# Debian's Python.h includes <x86_64-linux-gnu/python3.N/pyconfig.h>.
multiarch=${triplet%%-*}-linux-gnu
ln -s "/usr/include/$multiarch" "../../../../$triplet/sysroot/usr/include/$multiarch"

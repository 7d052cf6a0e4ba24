#!/bin/sh
# Outlives its parent to end the parent's children: see children.h.
trap '' INT TERM HUP
live=' '
last=
expected=0
while read -r verb object; do
  case $verb in
    expect) expected=$((expected + 1)) input=$object ;;
    add) expected=$((expected - 1)) live="$live$object " ;;
    remove) live="${live%% "$object" *} ${live#* "$object" }" ;;
    last) last=$object ;;
  esac
done
if [ "$expected" -gt 0 ]; then
  for pid in $(find /proc/[0-9]*/fd/0 -lname "/memfd:$input *" | cut -d/ -f3); do
    live="$live-$pid "
  done
fi
for target in $live; do kill -s KILL -- "$target"; done
eval "$last"

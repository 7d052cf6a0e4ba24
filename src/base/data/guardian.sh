#!/bin/sh
# Outlives its parent to end the parent's children: see children.h.
trap '' INT TERM HUP
live=' '
last=
while read -r verb object; do
  case $verb in
    add) live="$live$object " ;;
    remove) live="${live%% "$object" *} ${live#* "$object" }" ;;
    last) last=$object ;;
  esac
done
for target in $live; do kill -s KILL -- "$target"; done
eval "$last"

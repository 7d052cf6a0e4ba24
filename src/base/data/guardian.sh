#!/bin/sh
# Ends its parent's children when the parent is gone, and pauses them with it: see children.h.
trap '' INT TERM HUP
live=' '
last=
expected=0
paused=

# A sandbox puts what it runs in a session of its own.
signal_descendants() {
  for list in /proc/"$2"/task/*/children; do
    children=
    read -r children <"$list"
    for child in $children; do
      kill -s "$1" "$child"
      signal_descendants "$1" "$child"
    done
  done
}

signal_groups() {
  for group in $2; do
    case $group in -*) kill -s "$1" -- "$group" && signal_descendants "$1" "${group#-}" ;; esac
  done
}

while read -r verb object; do
  case $verb in
    expect) expected=$((expected + 1)) input=$object ;;
    add)
      expected=$((expected - 1)) live="$live$object "
      [ -z "$paused" ] || signal_groups STOP "$object"
      ;;
    pause) paused=1 && signal_groups STOP "$live" ;;
    resume) paused='' && signal_groups CONT "$live" ;;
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

_torchkiln() {
  local -a found
  found=(${(f)"$(${words[1]} completion -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (($#found)); then compadd -a found; else _files; fi
}
compdef _torchkiln torchkiln

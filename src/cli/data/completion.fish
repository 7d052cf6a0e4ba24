function __torchkiln_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    $words[1] completion -- $words[2..] "$current" 2>/dev/null
end
complete -c torchkiln -a '(__torchkiln_complete)'

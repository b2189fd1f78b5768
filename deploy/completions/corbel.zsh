#compdef corbel corbel-dataplane
# Each program prints its own completions when it is run with COMP_LINE.
compadd -- ${(f)"$(COMP_LINE="${words[1,CURRENT-1]} $PREFIX" $service)"} || _files

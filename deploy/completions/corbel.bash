# Each program prints its own completions when it is run with COMP_LINE.
complete -o default -C corbel corbel
complete -o default -C corbel-dataplane corbel-dataplane

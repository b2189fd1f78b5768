# Each program prints its own completions when it is run with COMP_LINE.
complete --command corbel --arguments '(COMP_LINE=(commandline -cp) corbel)'
complete --command corbel-dataplane --arguments '(COMP_LINE=(commandline -cp) corbel-dataplane)'

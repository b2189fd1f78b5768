id: echo
version: 1.0.0
description: Returns the task as it is. A floor to compare others with.
kind: builtin
builtin: echo

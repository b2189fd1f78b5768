id: uppercase
version: 1.0.0
description: Returns the task in capitals.
kind: builtin
builtin: uppercase

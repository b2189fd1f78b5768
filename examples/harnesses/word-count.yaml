id: word-count
version: 1.0.0
description: Counts the words of the task, in the sandbox.
kind: command
command: printf %s {{task}} | wc -w

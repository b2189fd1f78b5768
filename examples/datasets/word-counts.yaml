id: word-counts
version: 1.0.0
description: How many words a text has.
cases:
  - {id: one, task: Stop, expected: "1"}
  - {id: spaces, task: "  far   apart  ", expected: "2"}
  - {id: lines, task: "first line\nsecond line", expected: "4"}
  - {id: shell, task: "it's $(not) a `command`; really", expected: "5"}

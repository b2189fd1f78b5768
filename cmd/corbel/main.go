// Corbel is the control plane and its command line.
package main

import "github.com/corbel-iam/corbel/internal/cli"

func main() { cli.Main() }

// Corbel-dataplane is a replica. It links none of the code that writes.
package main

import "github.com/corbel-iam/corbel/internal/replica"

func main() { replica.Main() }

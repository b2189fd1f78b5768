//go:build !linux

package e2e

import "net"

const canTellCallers = false

func otherEnd(net.Conn) uint32 { return 0 }

package serve

import (
	"fmt"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// offHeap is memory that the collector does not count: the program itself and, with cgo, Pebble's tables and cache.
const offHeap = 192 << 20

// limitMemory tells the collector how much the cgroup, or else the machine, has for it, unless GOMEMLIMIT does.
func limitMemory() error {
	_, err := memlimit.Set(memlimit.WithProvider(func() (uint64, error) {
		total, err := memlimit.FromSystem()
		if own, none := memlimit.FromCgroup(); none == nil {
			total = min(total, own)
		}
		return total - min(offHeap, total/2), err
	}))
	if err != nil {
		return fmt.Errorf("find this node's memory: %w", err)
	}
	return nil
}

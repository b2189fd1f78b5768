package serve

import (
	"net"
	"sync"
)

// maxCorked is how much a corked connection gathers before it writes.
const maxCorked = 256 << 10

// corkable is the connection under TLS, which would write each record by a system call of its own.
type corkable struct {
	net.Conn
	mu   sync.Mutex
	held *[]byte // nil unless it is corked
}

var corkBuffers = sync.Pool{New: func() any { return new([]byte) }}

// corked gathers what write sends into few system calls.
func (c *corkable) corked(write func() error) error {
	held, _ := corkBuffers.Get().(*[]byte)
	defer corkBuffers.Put(held)
	c.mu.Lock()
	c.held, *held = held, (*held)[:0]
	c.mu.Unlock()
	err := write()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held = nil; err == nil {
		_, err = c.Conn.Write(*held)
	}
	return err
}

func (c *corkable) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held == nil {
		return c.Conn.Write(p)
	}
	if *c.held = append(*c.held, p...); len(*c.held) < maxCorked {
		return len(p), nil
	}
	_, err := c.Conn.Write(*c.held)
	*c.held = (*c.held)[:0]
	return len(p), err
}

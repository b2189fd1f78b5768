package client

import (
	"slices"
	"sync"
	"time"
)

// pool holds the idle connections to one node. It needs no bound: there are no
// more than there were checks at once, and each retires within connLifetime.
type pool struct {
	mu     sync.Mutex
	idle   []*conn
	closed bool
}

// take returns the connection that was used last, or nil.
func (p *pool) take(now time.Time) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 {
		last := len(p.idle) - 1
		c := p.idle[last]
		if p.idle = slices.Delete(p.idle, last, last+1); now.Before(c.retires) {
			return c
		}
		c.close()
	}
	return nil
}

func (p *pool) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.spent || p.closed {
		c.close()
		return
	}
	p.idle = append(p.idle, c)
}

// sweep closes the idle connections that retire by a time.
func (p *pool) sweep(by time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(c *conn) bool {
		due := !by.Before(c.retires)
		if due {
			c.close()
		}
		return due
	})
}

func (p *pool) drain() { p.sweep(time.Now().Add(connLifetime)) }

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.drain()
}

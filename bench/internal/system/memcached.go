package system

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strconv"

	"github.com/corbel-iam/corbel/bench/internal/cloud"
	"github.com/corbel-iam/corbel/bench/internal/load"
	"github.com/corbel-iam/corbel/bench/internal/proc"
)

const memcachedValueBytes = 2048

// Memcached holds 2 KB for each target. It decides nothing: it shows what a lookup in a
// cache costs, with no TLS. A batch is one GET of many keys.
type Memcached struct {
	addr    string
	process *proc.Process
}

// StartMemcached starts a server and stores a value for every target of the cloud.
func StartMemcached(ctx context.Context, group *proc.Group, c *cloud.Cloud) (*Memcached, error) {
	addrs, err := proc.FreeAddrs(1)
	if err != nil {
		return nil, err
	}
	account, err := proc.Unprivileged()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m := &Memcached{addr: addrs[0].String()}
	m.process, err = group.Serve(ctx, proc.Command{Name: "memcached", Program: "memcached", As: account, Args: []string{
		"--listen", addrs[0].Addr().String(), "--port", fmt.Sprint(addrs[0].Port()), "--udp-port", "0",
		"--memory-limit", "256", "--threads", strconv.Itoa(runtime.GOMAXPROCS(0)),
	}}, func(ctx context.Context) error {
		_, err := m.dial(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	conn, err := m.dial(ctx)
	if err != nil {
		return nil, err
	}
	value := bytes.Repeat([]byte("x"), memcachedValueBytes)
	for _, target := range slices.Concat([]*cloud.Target{c.System}, c.Domains, c.Projects) {
		if _, err := fmt.Fprintf(conn.out, "set %s 0 0 %d\r\n%s\r\n", target.ID, len(value), value); err != nil {
			return nil, err
		}
		if err := conn.expect("STORED"); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// Prepare builds a GET of each question's targets. A miss is an error.
func (m *Memcached) Prepare(_ context.Context, questions []cloud.Question) (*load.Workload, error) {
	requests := make([][]byte, len(questions))
	for i, q := range questions {
		request := []byte("get")
		for _, check := range q.Checks {
			request = append(append(request, ' '), check.Target.ID...)
		}
		requests[i] = append(request, "\r\n"...)
	}
	keys := len(questions[0].Checks)
	return &load.Workload{
		Requests:  len(requests),
		ServerCPU: m.process.CPU,
		Dial: func(ctx context.Context) (load.Conn, error) {
			conn, err := m.dial(ctx)
			return doFunc(func(i int) error { return conn.get(requests[i], keys) }), err
		},
	}, nil
}

type memcachedConn struct {
	out net.Conn
	in  *bufio.Reader
}

func (m *Memcached) dial(ctx context.Context) (memcachedConn, error) {
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", m.addr)
	if err != nil {
		return memcachedConn{}, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return memcachedConn{conn, bufio.NewReaderSize(conn, 256<<10)}, nil
}

func (c memcachedConn) get(request []byte, keys int) error {
	if _, err := c.out.Write(request); err != nil {
		return err
	}
	for range keys {
		if err := c.expect("VALUE "); err != nil {
			return err
		}
		if _, err := c.in.Discard(memcachedValueBytes + len("\r\n")); err != nil {
			return err
		}
	}
	return c.expect("END")
}

func (c memcachedConn) expect(prefix string) error {
	line, err := c.in.ReadSlice('\n')
	if err == nil && !bytes.HasPrefix(line, []byte(prefix)) {
		return fmt.Errorf("memcached sent %q, want %q", line, prefix)
	}
	return err
}

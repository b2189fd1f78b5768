package system

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"github.com/corbel-iam/corbel/bench/internal/proc"
)

// node is a voter or a replica. It keeps its folder, flags and ports across restarts.
type node struct {
	group            *proc.Group
	launch           proc.Command
	public, internal string
	process          *proc.Process
}

// newNode chooses ports for a node, whose name is also that of its folder and its log.
func newNode(group *proc.Group, name, program string, args ...string) (*node, error) {
	addrs, err := proc.FreeAddrs(2)
	if err != nil {
		return nil, err
	}
	n := &node{group: group, public: addrs[0].String(), internal: addrs[1].String()}
	place := []string{"--data", filepath.Join(group.Dir, name), "--listen", n.public, "--internal-listen", n.internal}
	n.launch = proc.Command{Name: name, Program: program, Args: slices.Concat(args, place)}
	return n, nil
}

// start starts a process, and returns how long it took to be ready.
func (n *node) start(ctx context.Context) (took time.Duration, err error) {
	start := time.Now()
	n.process, err = n.group.Serve(ctx, n.launch, n.ready)
	return time.Since(start), err
}

func (n *node) ready(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.public+"/readyz", nil)
	if err != nil {
		return err
	}
	request.Close = true
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("/readyz: %s", reply.Status)
	}
	return nil
}

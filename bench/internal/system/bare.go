package system

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/cloud"
	"github.com/corbel-iam/corbel/bench/internal/load"
	"github.com/corbel-iam/corbel/bench/internal/proc"
)

// replySamples is how many of Corbel's replies the fixed reply is chosen from.
const replySamples = 31

// Bare is the yardstick server. It borrows a Corbel's CA, requests and replies.
type Bare struct {
	program string
	svidDir string
	corbel  *Corbel
	name    string
	flags   []string
}

// NewBare readies the program of cmd/bare to stand in for corbel.
func NewBare(ctx context.Context, program string, corbel *Corbel) (*Bare, error) {
	svidDir, err := corbel.issue(ctx, "spiffe://corbel.local/service/bare")
	return &Bare{program: program, svidDir: svidDir, corbel: corbel, name: "bare"}, err
}

// Verifying returns the same server, made to verify one signature for each request.
func (b *Bare) Verifying() *Bare {
	verifying := *b
	verifying.name, verifying.flags = "bare-verifying", []string{"--verify"}
	return &verifying
}

// Prepare starts a server whose fixed reply is one of Corbel's own, of median length.
// The client scans that reply as it scans Corbel's, so it costs the same on both sides.
func (b *Bare) Prepare(ctx context.Context, questions []cloud.Question) (*load.Workload, error) {
	type sample struct {
		body    []byte
		allowed []bool
	}
	requests := b.corbel.requests(questions)
	samples := make([]sample, min(replySamples, len(requests)))
	for i := range samples {
		body, err := b.corbel.caller.ask(ctx, requests[i])
		if err != nil {
			return nil, err
		}
		samples[i] = sample{body, questions[i].Allowed()}
	}
	slices.SortFunc(samples, func(x, y sample) int { return cmp.Compare(len(x.body), len(y.body)) })
	reply := samples[len(samples)/2]

	name := fmt.Sprint(b.name, "-", len(reply.allowed))
	replyPath := filepath.Join(b.corbel.group.Dir, name+".json")
	if err := os.WriteFile(replyPath, reply.body, 0o600); err != nil {
		return nil, err
	}
	addrs, err := proc.FreeAddrs(1)
	if err != nil {
		return nil, err
	}
	server := endpoint{addr: addrs[0].String(), identity: b.corbel.caller.identity}
	args := append([]string{"--listen", server.addr, "--svid", b.svidDir, "--reply", replyPath}, b.flags...)
	process, err := b.corbel.group.Serve(ctx,
		proc.Command{Name: name, Program: b.program, Args: args},
		func(ctx context.Context) error {
			_, err := server.ask(ctx, requests[0])
			return err
		})
	if err != nil {
		return nil, err
	}
	return server.workload(process, requests, func(_ int, body []byte) error { return checkapi.Scan(body, reply.allowed) }), nil
}

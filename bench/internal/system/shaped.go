package system

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/bench/internal/checkapi"
	"github.com/corbel-iam/corbel/bench/internal/report"
	"github.com/corbel-iam/corbel/client"
)

// Shaped is a one-voter Corbel that its Features load with Shapes, use, and empty again.
type Shaped struct {
	*Evaluation
	checkapi.Shapes
	issuer *checkapi.Issuer
	tokens map[string]string

	// A service calls over http1 or http2, and the operator over admin.
	http1, http2, admin, web door
	client                   *client.Client
	// key is an admin's API key in the workspace, and cookie the value that carries the operator's session.
	key, cookie string
}

// Feature is one thing to time, through one interface.
type Feature struct {
	Name, Interface string
	// Job is how many times more there is to do in Shapes ten times the size.
	Job float64
	// Once means that it cannot be repeated, or takes too long to.
	Once bool
	// prepare, unless nil, is not timed. do fails at a wrong answer.
	prepare, do step
}

type step func(context.Context) error

// Shape gets a new server ready for its Features.
func (e *Evaluation) Shape(ctx context.Context, issuer *checkapi.Issuer, shapes checkapi.Shapes) (*Shaped, error) {
	s := &Shaped{Evaluation: e, Shapes: shapes, issuer: issuer, tokens: make(map[string]string)}
	if err := e.apply(ctx, shapes.Base(issuer)); err != nil {
		return nil, err
	}
	svidDir, err := e.issue(ctx, checkapi.CallerID)
	if err != nil {
		return nil, err
	}
	caller, err := checkapi.LoadIdentity(svidDir)
	if err != nil {
		return nil, err
	}
	s.http1, s.http2, s.admin = secureDoor(e.internal, caller, 1), secureDoor(e.internal, caller, 2), secureDoor(e.internal, e.operator.identity, 1)
	s.web = door{http.DefaultClient, "http://" + e.public, 1}
	for _, user := range []string{checkapi.Diver, checkapi.Spreader, checkapi.Holder, checkapi.Overseer, checkapi.Joiner, s.ID("user", 0)} {
		if s.tokens[user], err = issuer.Token(user); err != nil {
			return nil, err
		}
	}
	s.client, err = client.New(client.Config{Replicas: []string{e.internal}, SVIDDir: svidDir, Timeout: time.Minute, Log: slog.New(slog.DiscardHandler)})
	if err == nil {
		context.AfterFunc(ctx, s.client.Close)
	}
	return s, err
}

// Time returns the mean cost of a feature over a turn. One that can be repeated is first done once,
// untimed, and any other waits until the server has tidied up after the last.
func (s *Shaped) Time(ctx context.Context, f Feature, turn time.Duration) (cost report.Cost, err error) {
	if f.prepare != nil {
		err = f.prepare(ctx)
	}
	if err == nil && f.Once {
		err = s.awaitLull(ctx, 250*time.Millisecond)
	} else if err == nil {
		err = f.do(ctx)
	}
	process := s.process
	before, cpuErr := process.CPU()
	start, times := time.Now(), time.Duration(0)
	for err = cmp.Or(err, cpuErr); err == nil && (times == 0 || !f.Once && time.Since(start) < turn); times++ {
		err = f.do(ctx)
	}
	if cost.Elapsed = time.Since(start); err != nil {
		return cost, err
	}
	if s.process != process { // it restarted
		before = 0
	}
	after, err := s.process.CPU()
	return report.Cost{Elapsed: cost.Elapsed / times, ServerCPU: (after - before) / times}, err
}

// door is a listener, as one client calls it over one major version of HTTP.
type door struct {
	client *http.Client
	url    string
	major  int
}

func secureDoor(addr string, identity checkapi.Identity, major int) door {
	transport := &http.Transport{TLSClientConfig: identity.ClientTLS(), Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(major == 1)
	transport.Protocols.SetHTTP2(major == 2)
	return door{&http.Client{Transport: transport}, "https://" + addr, major}
}

// send returns the body of a success. route is a method and a path, and headers is names and values in turn.
func (d door) send(ctx context.Context, route, body string, headers ...string) ([]byte, error) {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(ctx, method, d.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	for ; len(headers) > 0; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	response, err := d.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices || response.ProtoMajor != d.major {
		return nil, fmt.Errorf("%s: %s %s: %.300s", route, response.Proto, response.Status, reply)
	}
	return reply, err
}

// output is a way to get a reply.
type output func(context.Context) ([]byte, error)

func (d door) call(route, body string, headers ...string) output {
	return func(ctx context.Context) ([]byte, error) { return d.send(ctx, route, body, headers...) }
}

// has returns the step that gets the reply, and fails unless it holds a text exactly so many times.
func (o output) has(times int, text string) step {
	return func(ctx context.Context) error {
		reply, err := o(ctx)
		if found := bytes.Count(reply, []byte(text)); err == nil && found != times {
			return fmt.Errorf("the reply has %q %d times, and not %d: %.300s", text, found, times, reply)
		}
		return err
	}
}

// cli runs a command as the operator, on the server's folder.
func (s *Shaped) cli(word string, args ...string) output {
	return s.run(s.command([]string{word}, args...).Args...)
}

// run runs a command, which can also reach the workspace.
func (s *Shaped) run(args ...string) output {
	return func(ctx context.Context) ([]byte, error) {
		var complaint bytes.Buffer
		cmd := exec.CommandContext(ctx, s.config.Program, args...)
		cmd.Env, cmd.Stderr = append(os.Environ(), "CORBEL_URL="+s.web.url, "CORBEL_API_KEY="+s.key), &complaint
		out, err := cmd.Output()
		if err != nil {
			return nil, fmt.Errorf("%w: %.300s", err, complaint.Bytes())
		}
		return out, nil
	}
}

// inTurn does steps one after another.
func inTurn(steps ...step) step {
	return func(ctx context.Context) error {
		for _, do := range steps {
			if err := do(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

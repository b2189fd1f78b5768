package check

import (
	"bytes"
	"unsafe"

	"github.com/corbel-iam/corbel/internal/iam"
)

// A page is the usual batch: runs of checks whose text differs only in the project's id.
// Each run is folded to its first two checks and its last, which the parser reads. The
// others are copies of the second, and cost a comparison each.
//
// Folding knows nothing of JSON, and may cut in the wrong place. Its result is used only
// if the parser finds each run's three ids to be the targets of three checks in a row.
type page struct {
	folded []byte
	runs   []run
	cut    []string // the ids of the checks that are left out

	// What the parser read of folded.
	targets []iam.Target
	spans   []span
}

type run struct {
	kept [3]int // where in folded its ids begin
	cuts int
}

// minPageBytes is the size below which folding saves nothing.
const minPageBytes = 1 << 10

// nextID returns where the first string after "project_id" begins and ends, from an offset on.
func nextID(body []byte, from int) (start, end int, ok bool) {
	_, rest, _ := bytes.Cut(body[from:], []byte(`project_id"`))
	_, rest, _ = bytes.Cut(rest, []byte(`"`))
	id, _, ok := bytes.Cut(rest, []byte(`"`))
	start = len(body) - len(rest)
	return start, start + len(id), ok
}

// fold reports whether body looks like a page.
func (g *page) fold(body []byte) bool {
	if len(body) < minPageBytes {
		return false
	}
	g.folded, g.runs, g.cut = g.folded[:0], g.runs[:0], g.cut[:0]
	copied := 0
	for first, firstEnd, _ := nextID(body, 0); len(g.cut) < MaxDecisions; {
		second, secondEnd, ok := nextID(body, firstEnd)
		if !ok {
			break
		}
		between, before := body[firstEnd:second], len(g.cut)
		last, lastEnd := g.follow(body, between, second, secondEnd)
		if len(g.cut) > before {
			g.cut = g.cut[:len(g.cut)-1]
		}
		if len(g.cut) > before {
			shift, third := len(g.folded)-copied, secondEnd+len(between)
			g.runs = append(g.runs, run{[3]int{first + shift, second + shift, third + shift}, len(g.cut) - before})
			g.folded, copied = append(g.folded, body[copied:third]...), last
		}
		first, firstEnd = last, lastEnd
	}
	if len(g.runs) > 0 {
		g.folded = append(g.folded, body[copied:]...)
	}
	return len(g.runs) > 0
}

// follow cuts each id that has only between before it, from one id on. It returns where the last begins and ends.
func (g *page) follow(body, between []byte, start, end int) (int, int) {
	for len(g.cut) <= MaxDecisions && bytes.HasPrefix(body[end:], between) {
		rest := body[end+len(between):]
		text := unsafe.String(unsafe.SliceData(rest), len(rest))
		n := plainPrefix(text)
		if n == 0 || n > iam.MaxIDBytes || n == len(text) || text[n] != '"' {
			break
		}
		start = end + len(between)
		end, g.cut = start+n, append(g.cut, text[:n])
	}
	return start, end
}

// holds reports whether a run's ids are the first three of some targets.
func (g *page) holds(r run, targets []iam.Target) bool {
	for i, kept := range r.kept {
		if i == len(targets) || targets[i].Kind != iam.ProjectTarget || unsafe.StringData(targets[i].ID) != &g.folded[kept] {
			return false
		}
	}
	return true
}

// unfold puts back the checks that were cut, and reports whether that was sound and within the limit.
func (p *parser) unfold() bool {
	g := &p.page
	g.targets, g.spans, p.targets, p.spans = p.targets, p.spans, g.targets[:0], g.spans[:0]
	runs, cut := g.runs, g.cut
	for i := range g.targets {
		p.targets, p.spans = append(p.targets, g.targets[i]), append(p.spans, g.spans[i])
		if i == 0 || len(runs) == 0 || !g.holds(runs[0], g.targets[i-1:]) {
			continue
		}
		for _, id := range cut[:runs[0].cuts] {
			p.targets, p.spans = append(p.targets, iam.Target{Kind: iam.ProjectTarget, ID: id}), append(p.spans, g.spans[i])
		}
		p.decisions += runs[0].cuts * int(g.spans[i].weight)
		runs, cut = runs[1:], cut[runs[0].cuts:]
	}
	return len(runs) == 0 && p.decisions <= MaxDecisions
}

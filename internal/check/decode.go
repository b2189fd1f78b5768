package check

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"io"
	"unsafe"

	"github.com/go-faster/jx"

	"github.com/corbel-iam/corbel/internal/iam"
	"github.com/corbel-iam/corbel/internal/problem"
)

// How the parser reads JSON's objects, lists and values, whatever they stand for.

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *parser) bad(detail string) { p.fail(problem.New(problem.BadRequest, detail)) }

func overLimit(what string, limit int, unit string) error {
	return problem.Newf(problem.TooLarge, "%s is over the limit of %d %s", what, limit, unit)
}

// check notes an error of the decoder's.
func (p *parser) check(err error) {
	if err != nil {
		p.fail(problem.Newf(problem.BadRequest, "malformed JSON: %.200s", err))
	}
}

// object is the state of a loop over an object's members.
type object struct {
	iter    jx.ObjIter
	what    string
	members []string
	seen    uint
	member  string
}

func (p *parser) object(what string, members []string) (o object) {
	var err error
	if o.iter, err = p.dec.ObjIter(); err != nil {
		p.bad(what + " must be a JSON object")
	}
	o.what, o.members = what, members
	return o
}

func (p *parser) next(o *object) bool {
	if p.err != nil || !o.iter.Next() {
		p.check(o.iter.Err())
		return false
	}
	for i, member := range o.members {
		if string(o.iter.Key()) != member {
			continue
		}
		if o.seen&(1<<i) != 0 {
			p.fail(problem.Newf(problem.BadRequest, "%s has the member %q twice", o.what, member))
		}
		o.member, o.seen = member, o.seen|1<<i
		return p.err == nil
	}
	p.fail(problem.Newf(problem.BadRequest, "%s has the unknown member %.80q", o.what, o.iter.Key()))
	return false
}

func (p *parser) list(what string) jx.ArrIter {
	iter, err := p.dec.ArrIter()
	if err != nil {
		p.bad(what + " must be a JSON list")
	}
	return iter
}

func (p *parser) more(list *jx.ArrIter) bool {
	if p.err != nil || !list.Next() {
		p.check(list.Err())
		return false
	}
	return true
}

func (p *parser) bytes(what string, limit int) []byte {
	text, err := p.dec.StrBytes()
	if err != nil {
		p.bad(what + " must be a JSON string")
	} else if len(text) > limit {
		p.fail(overLimit(what, limit, "bytes"))
	}
	return text
}

func (p *parser) string(what string) string {
	text := p.bytes(what, iam.MaxIDBytes)
	return unsafe.String(unsafe.SliceData(text), len(text))
}

// value reads a member of any shape, within bounds.
func (p *parser) value(what string) jsontext.Value {
	raw, err := p.dec.Raw()
	if p.check(err); len(raw) > maxValueBytes {
		p.fail(overLimit(what, maxValueBytes, "bytes"))
	}
	for strict := jsontext.NewDecoder(bytes.NewBuffer(raw)); p.err == nil; {
		switch _, err := strict.ReadToken(); {
		case errors.Is(err, io.EOF):
			return jsontext.Value(raw)
		case err != nil:
			p.bad(what + ": " + iam.ExplainJSON(err).Error())
		case strict.StackDepth() > maxValueDepth:
			p.fail(problem.Newf(problem.BadRequest, "%s is nested more than %d deep", what, maxValueDepth))
		}
	}
	return nil
}

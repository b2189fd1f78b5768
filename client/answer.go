package client

import (
	"io"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

// answerReader reads the answers on one connection. It takes only one that
// decides each question exactly once, and skips members that it does not know.
//
// It runs on jx, which takes a fifth of the time that JSON v2 does, but checks
// neither Unicode nor repeated members; those checks are here.
type answerReader struct {
	dec jx.Decoder
	// version is the last answer's, which spares parsing the next one's.
	version Version
	// names holds the reasons and roles seen so far, to be shared.
	names map[string]string
}

const maxNames = 256

// members is the set of an object's known members that have been read.
type members uint8

const (
	hasChecks members = 1 << iota
	hasVersion
	hasLag
	hasResults
	hasRoles
	hasAllowed
	hasVia
	hasReason
)

// add notes a member that has been read, and fails at a repeat.
func (m *members) add(member members, err error) error {
	if *m&member != 0 {
		return errAnswer
	}
	*m |= member
	return err
}

func (r *answerReader) read(body []byte, questions []Question) ([]Decision, bool) {
	decisions := make([]Decision, 0, len(questions))
	var seen members
	var lagMS uint32
	r.dec.ResetBytes(body)
	defer r.dec.ResetBytes(nil)
	err := r.dec.ObjBytes(func(dec *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "checks":
			return seen.add(hasChecks, dec.Arr(func(*jx.Decoder) error {
				i := len(decisions)
				if i == len(questions) {
					return errAnswer
				}
				decisions = append(decisions, Decision{Question: questions[i]})
				return r.check(&decisions[i])
			}))
		case "version":
			return seen.add(hasVersion, r.readVersion())
		case "lag_ms":
			lagMS, err = dec.UInt32()
			return seen.add(hasLag, err)
		}
		return dec.Skip()
	})
	ended := r.dec.Skip() == io.EOF //nolint:errorlint // a wrapped EOF is a value cut short
	if err != nil || !ended || seen != hasChecks|hasVersion|hasLag || len(decisions) != len(questions) || !utf8.Valid(body) {
		return nil, false
	}
	for i := range decisions {
		decisions[i].Version, decisions[i].Age = r.version, time.Duration(lagMS)*time.Millisecond
	}
	return decisions, true
}

func (r *answerReader) readVersion() error {
	raw, err := r.dec.Raw()
	if err == nil && string(raw) != r.version.text {
		r.version, err = ParseVersion(string(raw))
	}
	return err
}

func (r *answerReader) check(d *Decision) error {
	var seen, results members
	err := r.dec.ObjBytes(func(dec *jx.Decoder, key []byte) error {
		switch string(key) {
		case "results":
			return seen.add(hasResults, dec.ObjBytes(func(_ *jx.Decoder, operation []byte) error {
				if string(operation) != d.Operation {
					return errAnswer
				}
				return results.add(hasResults, r.result(d))
			}))
		case "roles":
			d.Roles = []string{}
			return seen.add(hasRoles, dec.Arr(func(*jx.Decoder) error {
				if len(d.Roles) == 0 {
					d.Roles = make([]string, 0, 4)
				}
				role, err := r.name()
				d.Roles = append(d.Roles, role)
				return err
			}))
		}
		return dec.Skip()
	})
	if seen != hasResults|hasRoles || results == 0 {
		return errAnswer
	}
	return err
}

// result takes an allow only with a grant and no reason, and a denial only with a reason and no grant.
func (r *answerReader) result(d *Decision) error {
	var seen members
	err := r.dec.ObjBytes(func(dec *jx.Decoder, key []byte) (err error) {
		switch string(key) {
		case "allowed":
			d.Allowed, err = dec.Bool()
			return seen.add(hasAllowed, err)
		case "via":
			return seen.add(hasVia, dec.Arr(func(*jx.Decoder) error {
				grant, err := dec.Str()
				d.Via = append(d.Via, grant)
				return err
			}))
		case "reason":
			reason, err := r.name()
			d.Reason = Reason(reason)
			return seen.add(hasReason, err)
		}
		return dec.Skip()
	})
	if seen&hasAllowed == 0 || d.Allowed != (len(d.Via) > 0) || d.Allowed != (d.Reason == "") {
		return errAnswer
	}
	return err
}

// name reads a string that is likely to come again.
func (r *answerReader) name() (string, error) {
	text, err := r.dec.StrBytes()
	name, known := r.names[string(text)]
	if !known {
		if r.names == nil || len(r.names) == maxNames {
			r.names = make(map[string]string)
		}
		name = string(text)
		r.names[name] = name
	}
	return name, err
}

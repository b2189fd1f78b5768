package iam

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// Kinds lists every kind, each after the kinds that it can refer to.
var Kinds = []Kind{
	KindDomain, KindProject, KindUser, KindGroup, KindMembership, KindOperation,
	KindRole, KindGrant, KindServiceGrant, KindRevocation, KindIssuer, KindCaller,
	KindService, KindEndpoint, KindRetiredWorkspace, KindTenure, KindAPIKey, KindInvite,
	KindStore, KindRoute, KindMirror,
}

type codec struct {
	decode func(data []byte) (Kind, Change, error)
	encode func(Change) ([]byte, error)
}

var codecs = map[Kind]codec{
	KindDomain:       codecOf[Domain](),
	KindProject:      codecOf[Project](),
	KindUser:         codecOf[User](),
	KindGroup:        codecOf[Group](),
	KindMembership:   codecOf[Membership](),
	KindOperation:    codecOf[Operation](),
	KindRole:         codecOf[Role](),
	KindGrant:        codecOf[Grant](),
	KindServiceGrant: codecOf[ServiceGrant](),
	KindRevocation:   codecOf[Revocation](),
	KindIssuer:       codecOf[Issuer](),
	KindCaller:       codecOf[Caller](),
	KindService:      codecOf[Service](),
	KindEndpoint:     codecOf[Endpoint](),

	KindRetiredWorkspace: codecOf[RetiredWorkspace](),
	KindTenure:           codecOf[Tenure](),
	KindAPIKey:           codecOf[APIKey](),
	KindInvite:           codecOf[Invite](),

	KindStore:  codecOf[Store](),
	KindRoute:  codecOf[Route](),
	KindMirror: codecOf[Mirror](),
}

var strict = json.RejectUnknownMembers(true)

func codecOf[T any, P interface {
	*T
	Record
}]() codec {
	type envelope struct {
		Kind   Kind `json:"kind"`
		Body   T    `json:",embed"`
		Delete bool `json:"delete,omitzero"`
	}
	return codec{
		decode: func(data []byte) (Kind, Change, error) {
			e := new(envelope)
			err := json.Unmarshal(data, e, strict)
			return e.Kind, Change{P(&e.Body), e.Delete}, err
		},
		encode: func(c Change) ([]byte, error) {
			body, _ := c.Record.(P)
			return json.Marshal(&envelope{body.Kind(), *body, c.Delete})
		},
	}
}

// MarshalJSON implements json.Marshaler.
func (c Change) MarshalJSON() ([]byte, error) { return codecs[c.Record.Kind()].encode(c) }

// UnmarshalJSON reads one record, of the kind that it names. It does not call Normalize.
func (c *Change) UnmarshalJSON(data []byte) error {
	kind, err := kindOf(data)
	if err != nil {
		return err
	}
	*c, err = DecodeAs(kind, data)
	return err
}

// DecodeAs reads one record of a known kind; its "kind" field may be left out.
func DecodeAs(kind Kind, data []byte) (Change, error) {
	codec, ok := codecs[kind]
	if !ok {
		return Change{}, fmt.Errorf("unknown kind %.80q: the kinds are %v", kind, Kinds)
	}
	named, change, err := codec.decode(data)
	switch {
	case err != nil:
		return Change{}, fmt.Errorf("%s: %w", kind, ExplainJSON(err))
	case named != "" && named != kind:
		return Change{}, fmt.Errorf("kind is %.80q where a %s is expected", named, kind)
	}
	return change, nil
}

func kindOf(data []byte) (Kind, error) {
	// Exports lead with the kind, which saves a second pass over millions of records.
	if rest, ok := bytes.CutPrefix(data, []byte(`{"kind":"`)); ok {
		name, _, _ := bytes.Cut(rest, []byte(`"`))
		for _, kind := range Kinds {
			if string(name) == string(kind) {
				return kind, nil
			}
		}
	}
	if jsontext.Value(data).Kind() != '{' {
		return "", errors.New(`a record is an object, such as {"kind":"domain","id":"d1"}`)
	}
	var head struct {
		Kind Kind `json:"kind"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return "", ExplainJSON(err)
	}
	return head.Kind, present("kind", head.Kind)
}

// ExplainJSON rewrites a decoding error for the author of the JSON: it names
// the field and leaves out Go types and byte offsets.
func ExplainJSON(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return fmt.Errorf("field %.80q is given twice", syntax.JSONPointer.LastToken())
		}
		return fmt.Errorf("malformed JSON: %w", syntax.Err)
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	field := strings.TrimPrefix(string(semantic.JSONPointer), "/")
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf("unknown field %.80q", field)
	case errors.Is(err, strconv.ErrRange):
		return fmt.Errorf("%.80s is out of range", field)
	case semantic.Err != nil && !errors.Is(err, strconv.ErrSyntax):
		return fmt.Errorf("%.80s: %w", field, semantic.Err)
	}
	want := map[reflect.Kind]string{
		reflect.String: "a string", reflect.Bool: "true or false", reflect.Slice: "a list",
		reflect.Struct: "an object", reflect.Map: "an object",
		reflect.Int: "a whole number", reflect.Int64: "a whole number", reflect.Float64: "a number",
	}[semantic.GoType.Kind()]
	if want == "" {
		return fmt.Errorf("%.80s has the wrong type", field)
	}
	return fmt.Errorf("%.80s must be %s", field, want)
}

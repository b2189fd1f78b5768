package schema

import (
	"encoding/binary"
	"encoding/json/v2"
	"iter"

	"github.com/corbel-iam/corbel/internal/cluster/store"
	"github.com/corbel-iam/corbel/internal/iam"
)

// Value encodes a normalized record. Equal records have equal values, and no
// value is empty.
//
// Grants and memberships are nearly all key, and there are millions: theirs is
// one byte, the reach, and then any expiry in microseconds since 1970. Every
// other record is its JSON.
func Value(record iam.Record) (string, error) {
	switch r := record.(type) {
	case *iam.Grant:
		return edgeValue(r.Reach, r.ExpiresAt), nil
	case *iam.Membership:
		return edgeValue(0, r.ExpiresAt), nil
	}
	value, err := json.Marshal(record)
	return string(value), err
}

func edgeValue(reach iam.Reach, expiresAt iam.Instant) string {
	value := []byte{byte(reach)}
	if expiresAt != 0 {
		value = binary.AppendVarint(value, expiresAt.Time().UnixMicro())
	}
	return string(value)
}

// Decode is the inverse of Key and Value.
func Decode(key, value string) (iam.Record, error) {
	record, err := Identify(key)
	if err != nil {
		return nil, err
	}
	switch r := record.(type) {
	case *iam.Grant:
		r.Reach, r.ExpiresAt, err = decodeEdge(value)
	case *iam.Membership:
		_, r.ExpiresAt, err = decodeEdge(value)
	default:
		err = json.Unmarshal([]byte(value), record)
	}
	return record, err
}

func decodeEdge(value string) (iam.Reach, iam.Instant, error) {
	if value == "" || iam.Reach(value[0]) > iam.Subtree {
		return 0, 0, errMalformed
	}
	if len(value) == 1 {
		return iam.Reach(value[0]), 0, nil
	}
	micros, n := binary.Varint([]byte(value[1:]))
	if n != len(value)-1 {
		return 0, 0, errMalformed
	}
	return iam.Reach(value[0]), iam.InstantOfMicros(micros), nil
}

// Change decodes what gives a key a value, or deletes it if that is empty.
func Change(key, value string) (change iam.Change, err error) {
	if change.Delete = value == ""; change.Delete {
		change.Record, err = Identify(key)
	} else {
		change.Record, err = Decode(key, value)
	}
	return change, err
}

// DecodeAs is Decode for a key whose kind is known.
func DecodeAs[R iam.Record](key, value string) (R, error) {
	record, err := Decode(key, value)
	typed, ok := record.(R)
	if err == nil && !ok {
		err = errMalformed
	}
	return typed, err
}

// Each yields the records in span, which holds one kind.
func Each[R iam.Record](r store.Reader, span store.Range) iter.Seq2[R, error] {
	return func(yield func(R, error) bool) {
		for key, value := range r.Scan(span) {
			if !yield(DecodeAs[R](key, value)) {
				return
			}
		}
	}
}

// All reads every record in span, which holds one kind.
func All[R iam.Record](r store.Reader, span store.Range) ([]R, error) {
	var records []R
	for record, err := range Each[R](r, span) {
		if err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, r.Err()
}

// Get reads the stored version of the record that identity identifies, or returns nil.
func Get[R iam.Record](r store.Reader, identity R) (record R, _ error) {
	key := Key(identity)
	if value, ok := r.Get(key); ok {
		return DecodeAs[R](key, value)
	}
	return record, r.Err()
}

// Referring yields, in order, the records within span that refer to the one under key.
func Referring[R iam.Record](r store.Reader, key string, span store.Range) iter.Seq2[R, error] {
	return func(yield func(R, error) bool) {
		for from := range Referrers(r, key, span) {
			value, _ := r.Get(from)
			if !yield(DecodeAs[R](from, value)) {
				return
			}
		}
	}
}

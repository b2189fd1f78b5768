package schema

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/cluster/store"
)

// The revocation feed is a numbered list of the revocations that were written
// lately. Its numbers are part of the state, so a cursor means the same on
// every node.
const feedHead = "w"

// FeedHead returns the number of the last entry, or zero.
func FeedHead(r store.Reader) uint64 {
	text, _ := r.Get(feedHead)
	head, _ := strconv.ParseUint(text, 10, 64) // absent is zero
	return head
}

// FeedAfter is the range of the entries that follow the one with a number.
func FeedAfter(number uint64) store.Range { return store.Prefix(feedHead).After(feedKey(number)) }

func feedKey(number uint64) string { return fmt.Sprintf("%s%020d", feedHead, number) }

// AppendToFeed returns, in order of key, the operations that add the keys of revocations.
func AppendToFeed(r store.Reader, revocations []string, now time.Time) []store.Op {
	head := FeedHead(r)
	ops := []store.Op{{Key: feedHead, Value: strconv.FormatUint(head+uint64(len(revocations)), 10)}}
	for i, key := range revocations {
		ops = append(ops, store.Op{Key: feedKey(head + uint64(i) + 1), Value: strconv.FormatInt(now.Unix(), 10) + " " + key})
	}
	return ops
}

// FeedEntry says that the revocation under Key was written.
type FeedEntry struct {
	Number uint64
	At     time.Time
	Key    string
}

// DecodeFeedEntry reads one pair of FeedAfter.
func DecodeFeedEntry(key, value string) (FeedEntry, error) {
	at, revocation, _ := strings.Cut(value, " ")
	number, numberErr := strconv.ParseUint(key[len(feedHead):], 10, 64)
	seconds, atErr := strconv.ParseInt(at, 10, 64)
	if numberErr != nil || atErr != nil {
		return FeedEntry{}, errMalformed
	}
	return FeedEntry{number, time.Unix(seconds, 0), revocation}, nil
}

// TokenRevocations is the range of the revocations by jti.
var TokenRevocations = store.Prefix(tagRevocation + tagToken)

package secrets

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"strings"
)

// NewBearer returns a secret for someone to hold: an id of NewID's, and then random text.
func NewBearer() string { return NewID() + strings.ToLower(rand.Text()) }

// Hash returns what is kept of a secret that someone else holds.
func Hash(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

// Matches reports whether a hash is that of a secret. Its time tells nothing of either.
func Matches(hash []byte, secret string) bool {
	return subtle.ConstantTimeCompare(hash, Hash(secret)) == 1
}

package remote

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// NamePrefix starts the name of every task.
const NamePrefix = "corbel-"

var namePattern = regexp.MustCompile(`^` + NamePrefix + `([0-9]{10})-[a-z2-7]{16}$`)

// NewName names a task that no server will be waiting for after expiry.
func NewName(expiry time.Time) string {
	return fmt.Sprintf("%s%d-%s", NamePrefix, expiry.Unix(), strings.ToLower(rand.Text()[:16]))
}

// Abandoned reports whether name is that of a task that has expired.
func Abandoned(name string, now time.Time) bool {
	match := namePattern.FindStringSubmatch(name)
	if match == nil {
		return false
	}
	expiry, err := strconv.ParseInt(match[1], 10, 64)
	return err == nil && expiry < now.Unix()
}

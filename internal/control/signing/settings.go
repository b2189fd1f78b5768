package signing

import (
	"errors"
	"regexp"
)

// Settings is what an operator chooses of the issuer.
type Settings struct {
	// Iss replaces the stored one if Chosen. Otherwise it does so only on a sole
	// voter, and never replaces a chosen one.
	Iss    string
	Chosen bool
	// Audience, unless empty, replaces the stored one.
	Audience string
}

// DefaultAudience is the aud of Corbel's tokens until an operator chooses another.
const DefaultAudience = "corbel"

var audienceForm = regexp.MustCompile(`^(https?://[\w.-]+(:\d+)?(/[\w./~-]*)?|[\w./@~-]*)$`)

// CheckAudience reports why text cannot be the Audience of Settings. A token for
// one service has the aud AUDIENCE:SERVICE, so with a plain audience of that form,
// such a token from before the change would count for every service.
func CheckAudience(text string) error {
	if len(text) > 200 || !audienceForm.MatchString(text) {
		return errors.New("must be a name without a colon, such as corbel, or an http(s) URL, of up to 200 characters")
	}
	return nil
}

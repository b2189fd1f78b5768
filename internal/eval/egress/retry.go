package egress

import (
	"net/http"
	"strconv"
	"time"
)

// maxPause is longer than anyone waits, and keeps the arithmetic in range.
const maxPause = 24 * time.Hour

// RetryAfter returns how long a reply asks to be left alone, or zero. The model APIs may say so in milliseconds.
func RetryAfter(header http.Header) time.Duration {
	for _, form := range [...]struct {
		name string
		unit time.Duration
	}{{"Retry-After-Ms", time.Millisecond}, {"Retry-After", time.Second}} {
		if n, err := strconv.ParseFloat(header.Get(form.name), 64); err == nil && n > 0 {
			return time.Duration(min(n*float64(form.unit), float64(maxPause)))
		}
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return min(max(0, time.Until(at)), maxPause)
	}
	return 0
}

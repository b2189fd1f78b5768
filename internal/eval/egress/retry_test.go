package egress

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for given, want := range map[[2]string]time.Duration{
			{"2", ""}: 2 * time.Second, {"0.5", ""}: time.Second / 2, {"2", "1250"}: 1250 * time.Millisecond, {"1e300", ""}: maxPause,
			{time.Now().Add(time.Minute).UTC().Format(http.TimeFormat), ""}: time.Minute, {"soon", "NaN"}: 0, {"-1", ""}: 0,
		} {
			if got := RetryAfter(http.Header{"Retry-After": {given[0]}, "Retry-After-Ms": {given[1]}}); got != want {
				t.Errorf("%q: got %s, want %s", given, got, want)
			}
		}
	})
}

func FuzzRetryAfter(f *testing.F) {
	f.Add("Inf", "")
	f.Add("Mon, 01 Jan 9999 00:00:00 GMT", "-5")
	f.Fuzz(func(t *testing.T, seconds, milliseconds string) {
		if got := RetryAfter(http.Header{"Retry-After": {seconds}, "Retry-After-Ms": {milliseconds}}); got < 0 || got > maxPause {
			t.Errorf("got %s", got)
		}
	})
}

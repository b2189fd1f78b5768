package testkit

import (
	"os"
	"os/exec"
	"testing"
)

// Need skips the test if a program is missing, except in CI, where it fails.
func Need(t testing.TB, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
}

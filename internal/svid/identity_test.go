package svid

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestACertificateStaysIfItsKeyCannotBeReplaced(t *testing.T) {
	dir := t.TempDir()
	cert := filepath.Join(dir, CertFile)
	testkit.OK(t, os.WriteFile(cert, []byte("old"), 0o600))
	testkit.OK(t, os.Mkdir(filepath.Join(dir, KeyFile), 0o700))
	err := Files{Cert: []byte("new"), Key: []byte("new"), Bundle: []byte("new")}.Write(dir)
	if got := string(testkit.Must(os.ReadFile(cert))); err == nil || got != "old" {
		t.Errorf("got the %s certificate, and the error %v", got, err)
	}
}

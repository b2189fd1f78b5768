package e2e

import (
	"os/exec"
	"testing"
)

// The suite starts a voter and two replicas from the programs on this test's PATH.
func TestThePythonPackage(t *testing.T) {
	t.Parallel()
	needModules(t, "pip", "setuptools", "wheel", "pytest", "hypothesis", "httptools", "cryptography", "eventlet",
		"oslo_policy", "keystonemiddleware", "paste", "placement")
	suite := exec.CommandContext(t.Context(), "../../python/run", "-m", "pytest", "-q")
	suite.Env = append(suite.Environ(), "CORBEL_TEST_PROGRAMS=true")
	out, err := suite.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	contains(t, string(out), " passed")
}

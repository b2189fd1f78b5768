package client

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/check"
	"github.com/corbel-iam/corbel/internal/credential"
	"github.com/corbel-iam/corbel/internal/decide"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func goTool(t *testing.T, args ...string) string {
	out, err := exec.CommandContext(t.Context(), "go", args...).Output()
	testkit.OK(t, err)
	return string(out)
}

func TestTheClientLinksNothingHeavy(t *testing.T) {
	linked := goTool(t, "list", "-deps", ".")
	if heavy := regexp.MustCompile(`(?m)^.*(pebble|raft|prometheus|grpc|protobuf|kong).*$`).FindAllString(linked, -1); heavy != nil {
		t.Errorf("the client links %s", heavy)
	}
	if !strings.Contains(linked, "gobreaker") {
		t.Errorf("go list found only %s", linked)
	}
}

func TestTheAPINamesNoInternalType(t *testing.T) {
	api := goTool(t, "doc", "-all", ".")
	for path := range strings.FieldsSeq(goTool(t, "list", "-f", `{{join .Imports " "}}`, ".")) {
		// A constant that takes its value from such a package has no type of that package's.
		name := path[strings.LastIndex(path, "/")+1:]
		if use := regexp.MustCompile(`(?m)^.*[^=] [][*]*` + name + `\.[A-Z].*$`).FindString(api); use != "" && strings.Contains(path, "/internal/") {
			t.Errorf("the API has %s", use)
		}
	}
	if !strings.Contains(api, "func New(") {
		t.Errorf("go doc found only %s", api)
	}
}

func TestTheConstantsAreTheServers(t *testing.T) {
	if checkPath != check.CheckPath || maxDecisions != check.MaxDecisions || maxBodyBytes != check.MaxBodyBytes ||
		maxReplyBytes != check.MaxReplyBytes || maxCredentialBytes != credential.MaxBytes {
		t.Error("the path or a limit differs")
	}
	for ours, theirs := range map[Reason]decide.Reason{
		CredentialInvalid: decide.CredentialInvalid, UnknownOperation: decide.UnknownOperation, NoGrant: decide.NoGrant,
		OutsideDelegation: decide.OutsideDelegation, Restricted: decide.Restricted,
	} {
		if string(ours) != string(theirs) {
			t.Errorf("%s is %s to the server", ours, theirs)
		}
	}
}

package apply

import (
	"fmt"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/corbel-iam/corbel/internal/problem"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func TestWhatGoesWithADeletedRecordNeedsMemoryToo(t *testing.T) {
	var grants strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&grants, `{"kind":"grant","actor":"user:007","permission":"a:b:c%d","target":"project:p"}`, i)
	}
	s := load(domain + user + `{"kind":"project","id":"p","domain_id":"d"}` + grants.String())
	const deletion = `{"kind":"project","id":"p","delete":true}`
	testkit.Must(s.plan("", deletion))

	defer debug.SetMemoryLimit(debug.SetMemoryLimit(1 << 20))
	if _, err := s.plan("", deletion); !problem.Is(err, problem.TooLarge) {
		t.Errorf("deleting a project with many grants: %v", err)
	}
	// However short memory is, access can be taken away.
	testkit.Must(s.plan("", user+`{"kind":"grant","actor":"user:007","permission":"a:b:c0","target":"project:p","delete":true}`))
}

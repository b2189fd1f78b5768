package trial

import (
	"bytes"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/examples"
	"github.com/corbel-iam/corbel/internal/testkit"
)

// Any file is rejected, or compares at least one answer.
func FuzzFile(f *testing.F) {
	f.Add([]byte(`{"kind":"expect","user_id":"milo","target":"project:web","allowed":["compute:servers:list"],"roles":[],"restrictions":{"targets":[]}}`))
	f.Add([]byte("- {kind: expect_only, target: system, operation: 'compute:servers:list', user_ids: [], at: 2030-01-01T00:00:00Z}"))
	f.Add([]byte(`[{"kind":"expect"},{"kind":"expected"},{"kind":"user","id":"expect","domain_id":"acme"}]`))
	f.Fuzz(func(t *testing.T, file []byte) {
		trial := New(nil)
		testkit.OK(t, trial.Read("cloud.yaml", bytes.NewReader(examples.Cloud)))
		testkit.OK(t, trial.Read("", bytes.NewReader(file)))
		if report, err := trial.Run(time.Now()); err == nil && (report.Answers == 0 || len(report.Failures) > report.Answers) {
			t.Errorf("the report is %+v", report)
		}
	})
}

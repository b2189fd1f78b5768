package sandbox

import (
	"log/slog"
	"testing"
	"time"

	"github.com/corbel-iam/corbel/internal/eval/job"
	"github.com/corbel-iam/corbel/internal/testkit"
)

func BenchmarkRun(b *testing.B) {
	for name, options := range map[string]Options{"plain": {}, "proxy": {SandboxHosts: []string{"127.0.0.1:1"}}} {
		b.Run(name, func(b *testing.B) {
			sandbox, err := New(options, slog.Default())
			testkit.OK(b, err)
			echo := job.Job{Command: "echo {{task}}", Values: map[string]string{"task": "it's"}, Timeout: time.Minute}
			for b.Loop() {
				if result, err := sandbox.Run(b.Context(), echo); err != nil || result != (job.Result{Output: "it's\n"}) {
					b.Fatal(result, err)
				}
			}
		})
	}
}

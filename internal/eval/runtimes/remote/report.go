package remote

import (
	_ "embed"
	"encoding/base64"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/corbel-iam/corbel/internal/eval/job"
)

const reportMark = "corbel-report "

//go:embed wrapper.sh
var wrapperText string

// wrapper returns the script that runs a job and reports on it.
func wrapper(timeout time.Duration) string {
	return fmt.Sprintf("seconds=%d max_output=%d max_printed=%d max_log=%d\n%s",
		Seconds(timeout), job.MaxOutputBytes, job.MaxPrintedBytes, job.MaxLogBytes, wrapperText)
}

// Seconds rounds d up.
func Seconds(d time.Duration) int64 { return int64(math.Ceil(d.Seconds())) }

// parseReport reads what the wrapper printed, and says whether that was a whole report.
func parseReport(printed string) (end job.Ending, whole bool) {
	_, report, _ := strings.Cut(printed, reportMark)
	header, body, _ := strings.Cut(report, "\n")
	parts := strings.Split(body, ":")
	if _, err := fmt.Sscan(header, &end.ExitCode, &end.Steps, &end.Printed, &end.TimedOut); err != nil || len(parts) != 3 {
		return job.Ending{}, false
	}
	var outputErr, logErr error
	end.Output, outputErr = base64.StdEncoding.DecodeString(parts[0])
	end.Log, logErr = base64.StdEncoding.DecodeString(parts[1])
	if outputErr != nil || logErr != nil {
		return job.Ending{}, false
	}
	return end, true
}

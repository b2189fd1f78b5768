package job

import "fmt"

// Ending is what a runtime saw of a job's script.
type Ending struct {
	// Output is standard output, with at least a byte beyond MaxOutputBytes if there was one.
	Output []byte
	// Log is the end of standard error, and Printed is its whole length.
	Log     []byte
	Printed int
	// Steps is how many steps were started.
	Steps    int
	ExitCode int
	TimedOut bool
	// Stopped, unless empty, is why the runtime stopped the job, for a limit of its own.
	Stopped string
}

// Result says how j ended, in the same words on every runtime.
func (j Job) Result(end Ending) Result {
	result := Result{
		Output:   string(end.Output[:min(len(end.Output), MaxOutputBytes)]),
		Log:      string(end.Log[max(len(end.Log)-MaxLogBytes, 0):]),
		ExitCode: end.ExitCode,
	}
	switch {
	case len(end.Output) > MaxOutputBytes:
		result.Failure = fmt.Sprintf("the job wrote more than %d MiB to standard output", MaxOutputBytes>>20)
	case end.Printed > MaxPrintedBytes:
		result.Failure = fmt.Sprintf("the job wrote more than %d MiB to standard error", MaxPrintedBytes>>20)
	case end.Stopped != "":
		result.Failure = end.Stopped
	case end.TimedOut:
		result.Failure = fmt.Sprintf("the job timed out after %s", j.Timeout)
	case end.Steps == 0:
		result.Failure = "the shell refused the job's environment variables"
	case end.Steps <= len(j.Setup):
		result.Failure = fmt.Sprintf("%s failed with exit status %d", j.stepName(end.Steps), end.ExitCode)
	}
	return result
}

// OutOfMemory is the Stopped of a job that outgrew its memory.
func OutOfMemory(mebibytes int64) string {
	return fmt.Sprintf("the job used more than %d MiB of memory", mebibytes)
}

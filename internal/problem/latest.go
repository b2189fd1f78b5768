package problem

// Latest is why a job that is done again and again last failed, so that each reason is logged once.
type Latest struct{ reason string }

// IsNew notes an outcome, and reports whether it is a failure with another reason than the outcome before.
func (l *Latest) IsNew(err error) bool {
	before := l.reason
	if l.reason = ""; err != nil {
		l.reason = err.Error()
	}
	return err != nil && l.reason != before
}

package clock

import "time"

// LagMS returns a lag in milliseconds, rounded up so that it stays an upper bound.
func LagMS(lag time.Duration) int64 { return (lag + time.Millisecond - 1).Milliseconds() }

package clock

import (
	"bytes"
	"os"
	"time"
)

// Uptime is a moment on the one clock that cannot be set and outlasts a process.
// It is zero on a system that does not tell it.
type Uptime struct {
	Boot string `json:"boot"`
	MS   int64  `json:"ms"`
}

// ReadUptime returns the present one.
func ReadUptime() Uptime {
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	text, _ := os.ReadFile("/proc/uptime") // whatever is wrong shows next
	seconds, _, _ := bytes.Cut(text, []byte(" "))
	up, err := time.ParseDuration(string(seconds) + "s")
	if bootErr != nil || err != nil {
		return Uptime{}
	}
	return Uptime{string(bytes.TrimSpace(boot)), up.Milliseconds()}
}

// Age returns how long ago u was, unless the machine has restarted since.
func (u Uptime) Age() (time.Duration, bool) {
	const resolution = 10 * time.Millisecond
	now := ReadUptime()
	return time.Duration(now.MS-u.MS)*time.Millisecond + resolution, u.Boot != "" && u.Boot == now.Boot
}

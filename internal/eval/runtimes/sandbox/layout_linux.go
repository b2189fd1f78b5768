package sandbox

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/corbel-iam/corbel/internal/eval/runtimes/sandbox/loopback"
)

const (
	scriptFile   = jobFolder + "/script"
	valuesFolder = jobFolder + "/values"

	sharedMemoryBytes = 64 << 20
	maxOpenFiles      = 1024
)

// isolation is what every sandbox starts from. The script's shell is its first process,
// so that every process in it is under the limits, and none outlives the script.
var isolation = strings.Fields(fmt.Sprintf(`
	--unshare-all --unshare-user --disable-userns --cap-drop ALL --uid %d --gid %[1]d
	--die-with-parent --as-pid-1 --hostname sandbox
	--setenv PATH /usr/local/bin:/usr/bin:/bin --setenv LANG C.UTF-8
	--setenv HOME %s --setenv CORBEL_VALUES %s`, nobody, workFolder, valuesFolder))

// ownFiles stands in for the host's files that programs expect.
var ownFiles = map[string]string{
	"/etc/passwd": fmt.Sprintf("nobody:x:%d:%[1]d::%s:/bin/sh\n", nobody, workFolder),
	"/etc/group":  fmt.Sprintf("nogroup:x:%d:\n", nobody),
	"/etc/hosts":  "127.0.0.1 localhost sandbox\n",
}

// arguments returns bubblewrap's options for a job. Nothing that a tenant wrote is among them.
func (s *Sandbox) arguments(files *descriptors, script string, values map[string]string) (arguments []string) {
	add := func(words ...string) { arguments = append(arguments, words...) }
	add(isolation...)
	filter, err := systemCallFilter()
	files.keep(nil, nil, err)
	add("--seccomp", files.data(filter))
	add(s.system...)
	add("--proc", "/proc", "--dev", "/dev")
	add("--size", strconv.Itoa(sharedMemoryBytes), "--tmpfs", "/dev/shm")
	add("--size", strconv.FormatInt(s.disk, 10), "--tmpfs", "/tmp", "--dir", workFolder, "--chdir", workFolder)
	for _, folder := range s.folders {
		add("--ro-bind", folder, folder)
	}
	add(s.covers...)
	for path, content := range ownFiles {
		add("--file", files.data(content), path)
	}
	add("--file", files.data(script), scriptFile, "--dir", valuesFolder)
	for name, value := range values {
		add("--file", files.data(value), valuesFolder+"/"+name)
	}
	// / and /dev have no size limit. Through /proc a job could rewrite its first process.
	add("--remount-ro", "/", "--remount-ro", "/dev", "--remount-ro", "/proc")
	return arguments
}

// limits returns the script's first line, which runs before anything of the tenant's is in the
// environment. Set inside the sandbox, the limit on processes counts only the sandbox's:
// it is -u to some shells and -p to others. The limit on data counts memory that is reserved
// and never used, so it is loose, and only bounds what one process takes between two measurements.
func (s *Sandbox) limits() string {
	return fmt.Sprintf("{ ulimit -u %d 2>/dev/null || ulimit -p %[1]d; } && ulimit -d %d && ulimit -n %d && ulimit -c 0 || exit\n",
		s.processes, (2*s.memory+1<<30)>>10, maxOpenFiles)
}

// proxySetup returns the lines that send the server a listener, given two descriptors below 10.
func proxySetup(program, channel string) string {
	return fmt.Sprintf(`/proc/self/fd/%s %s <&%s || exit
exec %[1]s<&- %[3]s<&-
export http_proxy=http://127.0.0.1:%d
export https_proxy="$http_proxy" HTTP_PROXY="$http_proxy" HTTPS_PROXY="$http_proxy" NODE_USE_ENV_PROXY=1
`, program, loopback.Argument, channel, loopback.Port)
}

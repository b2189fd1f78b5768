// Package sandbox is the local runtime: it runs each job on the server's host, inside bubblewrap.
package sandbox

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/corbel-iam/corbel/internal/eval/runtimes/proxy"
	"github.com/corbel-iam/corbel/internal/flags"
)

// Options is the operator's settings. A limit that is zero takes its default.
type Options struct {
	SandboxMemory    flags.Bytes `help:"Most memory for a local job." default:"2GiB" placeholder:"SIZE"`
	SandboxDisk      flags.Bytes `help:"Most that a local job's files may hold. They are kept in memory." default:"512MiB" placeholder:"SIZE"`
	SandboxProcesses uint16      `help:"Most processes and threads for a local job." default:"256" placeholder:"N"`
	SandboxHosts     []string    `help:"Hosts that local jobs may reach, through a proxy. Without a port: 80 and 443." placeholder:"HOST[:PORT]"`
	SandboxFolders   []string    `help:"Folders of this host that every tenant's local jobs may read." placeholder:"DIR"`
	// Private is the server's own files and folders. Jobs may run as the server's user,
	// so these are hidden where they lie in a folder that jobs see.
	Private []string `kong:"-"`
}

// Where things are inside a sandbox.
const (
	jobFolder  = "/corbel"
	workFolder = "/tmp/work"
)

// Sandbox is a job.Runtime.
type Sandbox struct {
	memory, disk int64
	processes    int
	hosts        proxy.Hosts
	// system is the arguments that show the host's programs and certificates.
	system  []string
	folders []string
	// covers is the arguments that hide what is private.
	covers []string
	log    *slog.Logger
}

// New checks the settings. It starts nothing, and does not look for bubblewrap.
func New(options Options, log *slog.Logger) (*Sandbox, error) {
	hosts, err := proxy.ParseHosts(options.SandboxHosts)
	if err != nil {
		return nil, fmt.Errorf("--sandbox-hosts: %w", err)
	}
	s := &Sandbox{
		memory:    int64(cmp.Or(options.SandboxMemory, 2<<30)),
		disk:      int64(cmp.Or(options.SandboxDisk, 512<<20)),
		processes: int(cmp.Or(options.SandboxProcesses, 256)),
		hosts:     hosts,
		log:       log,
	}
	for _, folder := range options.SandboxFolders {
		folder, err := checkFolder(folder)
		if err != nil {
			return nil, fmt.Errorf("--sandbox-folders: %w", err)
		}
		s.folders = append(s.folders, folder)
	}
	system, bound := mirror(slices.Concat(programFolders, certificateFolders(hosts)))
	s.system = system
	if s.covers, err = cover(options.Private, append(bound, s.folders...)); err != nil {
		return nil, fmt.Errorf("hide the server's files from jobs: %w", err)
	}
	return s, nil
}

func checkFolder(folder string) (string, error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return "", err
	}
	within := func(own string) bool { return inside(folder, own) }
	if slices.Contains([]string{"/", "/etc", "/tmp", workFolder}, folder) || slices.ContainsFunc([]string{"/proc", "/dev", jobFolder}, within) {
		return "", fmt.Errorf("a sandbox has a %s of its own: name a narrower folder", folder)
	}
	info, err := os.Stat(folder)
	if err == nil && !info.IsDir() {
		err = fmt.Errorf("%s is not a folder", folder)
	}
	return folder, err
}

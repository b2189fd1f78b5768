package sandbox

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/corbel-iam/corbel/internal/eval/runtimes/proxy"
)

// programFolders is what every job sees of the host.
var programFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache"}

// certificateFolders returns what more a job sees, if it has hosts to reach.
func certificateFolders(hosts proxy.Hosts) []string {
	if len(hosts) == 0 {
		return nil
	}
	return []string{
		"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem",
		"/etc/pki/ca-trust/extracted", "/etc/ca-certificates/extracted",
	}
}

// mirror returns the arguments that show, read-only, those of some paths that the host has; and those that are no links.
func mirror(paths []string) (arguments, bound []string) {
	for _, path := range paths {
		if target, err := os.Readlink(path); err == nil {
			arguments = append(arguments, "--symlink", target, path)
		} else if _, err := os.Stat(path); err == nil {
			arguments, bound = append(arguments, "--ro-bind", path, path), append(bound, path)
		}
	}
	return arguments, bound
}

// cover returns the arguments that hide private paths, wherever they lie in the folders that a job is shown.
func cover(private, shown []string) (arguments []string, _ error) {
	isFolder := make(map[string]bool) // by where a job would find it
	for _, path := range private {
		if path == "" {
			continue
		}
		path, err := resolve(path)
		if err != nil {
			return nil, err
		}
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		for _, folder := range shown {
			if source, err := resolve(folder); err == nil && inside(path, source) {
				isFolder[filepath.Join(folder, strings.TrimPrefix(path, source))] = info.IsDir()
			}
		}
	}
	var covered []string
	for _, path := range slices.Sorted(maps.Keys(isFolder)) {
		switch {
		case slices.ContainsFunc(covered, func(folder string) bool { return inside(path, folder) }):
		case isFolder[path]:
			covered, arguments = append(covered, path), append(arguments, "--tmpfs", path, "--remount-ro", path)
		default:
			arguments = append(arguments, "--ro-bind", "/dev/null", path)
		}
	}
	return arguments, nil
}

func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// inside reports whether path is folder, or lies below it.
func inside(path, folder string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(folder, "/")+"/")
}

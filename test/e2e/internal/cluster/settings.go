package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// kubeletSysctls are machine-wide, and kubelet insists on these values. A node sees files in their place.
var kubeletSysctls = map[string]string{
	"vm/overcommit_memory":      "1",
	"vm/panic_on_oom":           "0",
	"kernel/panic":              "10",
	"kernel/panic_on_oops":      "1",
	"kernel/keys/root_maxkeys":  "1000000",
	"kernel/keys/root_maxbytes": "25000000",
}

// notSettings can be written, but change by themselves or act when read.
var notSettings = []string{"ns_last_pid", "perf_event_max_sample_rate", "stat_refresh", "tainted", "tcp_fastopen_key"}

// settings maps a file to its content.
type settings map[string]string

// machineSettings reads every sysctl that can be written, and the size of the table that kube-proxy would grow.
func machineSettings() settings {
	found := settings{}
	for _, root := range []string{"/proc/sys", "/sys/module/nf_conntrack/parameters"} {
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || slices.Contains(notSettings, entry.Name()) {
				return nil
			}
			if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && info.Mode()&0o600 == 0o600 {
				if value, err := os.ReadFile(path); err == nil {
					found[path] = string(value)
				}
			}
			return nil
		})
	}
	return found
}

func (before settings) unchanged() error {
	var errs []error
	for path, now := range machineSettings() {
		if was, ok := before[path]; ok && was != now {
			errs = append(errs, fmt.Errorf("%s changed from %q to %q while the tests ran", path, was, now))
		}
	}
	return errors.Join(errs...)
}

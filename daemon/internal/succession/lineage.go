package succession

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
)

const (
	lineageFile = "instances.json"
	maxLineage  = 32
)

// lineage lists the instances that have run on a state directory, oldest first.
type lineage []string

// with appends the instances that are new.
func (l lineage) with(instances ...string) lineage {
	l = slices.Clone(l)
	for _, instance := range instances {
		if !slices.Contains(l, instance) {
			l = append(l, instance)
		}
	}
	return l[max(0, len(l)-maxLineage):]
}

// older reports whether a is known to have come before b.
func (l lineage) older(a, b string) bool {
	i := slices.Index(l, a)
	return i >= 0 && i < slices.Index(l, b)
}

// The file matters only when every daemon has restarted, since they also tell each other.
// So a failure to read or write it is not worth stopping for.

func readLineage(dir string) lineage {
	var l lineage
	if data, err := os.ReadFile(filepath.Join(dir, lineageFile)); err != nil || json.Unmarshal(data, &l) != nil {
		return nil
	}
	return l
}

func (l lineage) write(dir string) {
	path := filepath.Join(dir, lineageFile)
	if data, err := json.Marshal(l); err == nil && os.WriteFile(path+".new", data, 0o600) == nil {
		_ = os.Rename(path+".new", path)
	}
}

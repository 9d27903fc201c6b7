package cluster

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"holdfast.dev/holdfast/test/internal/lab"
)

const (
	cgroupRoot   = "/sys/fs/cgroup"
	cgroupPrefix = "holdfast-lab-"
)

// hierarchy is a line of /proc/self/cgroup.
type hierarchy struct {
	// controllers is empty for version 2.
	controllers string
	mount       string
	// base is the folder under which cgroups are made.
	base string
}

// cgroup has the same name in every hierarchy.
type cgroup struct {
	hierarchies []hierarchy
	name        string
}

func findCgroup(name string) (cgroup, error) {
	text, err := os.ReadFile("/proc/self/cgroup")
	group := cgroup{name: name}
	for line := range strings.Lines(string(text)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		h, own := hierarchy{controllers: fields[1]}, fields[2]
		switch {
		case h.controllers != "":
			h.mount = filepath.Join(cgroupRoot, strings.TrimPrefix(h.controllers, "name="))
		case exists(cgroupRoot, "cgroup.controllers"):
			// In version 2, a cgroup that has processes cannot pass controllers on.
			h.mount, own = cgroupRoot, filepath.Dir(own)
		default:
			h.mount = filepath.Join(cgroupRoot, "unified")
		}
		if h.base = filepath.Join(h.mount, own); exists(h.base, "cgroup.procs") {
			group.hierarchies = append(group.hierarchies, h)
		}
	}
	if err == nil && len(group.hierarchies) == 0 {
		err = errors.New("this process's cgroups are not under " + cgroupRoot)
	}
	return group, err
}

func exists(elem ...string) bool {
	_, err := os.Stat(filepath.Join(elem...))
	return err == nil
}

// claimCgroup makes the cgroup of a run, and removes those of runs that were killed outright.
// A run's lock tells the two apart.
func claimCgroup() (group cgroup, release func(), err error) {
	if os.Geteuid() != 0 {
		return group, nil, errors.New("kubelets need root")
	}
	if group, err = findCgroup(cgroupPrefix + rand.Text()[:8]); err != nil {
		return group, nil, err
	}
	base := group.hierarchies[0].base
	unlockBase, err := lock(base, unix.LOCK_EX)
	if err != nil {
		return group, nil, err
	}
	defer unlockBase()
	others, _ := filepath.Glob(filepath.Join(base, cgroupPrefix+"*")) // the pattern is well formed
	for _, other := range others {
		if unlock, err := lock(other, unix.LOCK_EX|unix.LOCK_NB); err == nil {
			_ = cgroup{group.hierarchies, filepath.Base(other)}.remove() // the next run tries again
			unlock()
		}
	}
	if err = group.create(); err == nil {
		release, err = lock(filepath.Join(base, group.name), unix.LOCK_EX)
	}
	if err != nil {
		return group, nil, errors.Join(fmt.Errorf("cannot make cgroups: %w", err), group.remove())
	}
	return group, release, nil
}

func lock(path string, how int) (unlock func(), err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), how); err != nil {
		file.Close()
		return nil, err
	}
	return func() { file.Close() }, nil
}

func (g cgroup) create() error {
	for _, h := range g.hierarchies {
		dir := filepath.Join(h.base, g.name)
		parent := filepath.Dir(dir)
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		var err error
		switch {
		case slices.Contains(strings.Split(h.controllers, ","), "cpuset"):
			// A new cpuset is empty, and admits no process.
			err = errors.Join(copyFile(parent, dir, "cpuset.cpus"), copyFile(parent, dir, "cpuset.mems"))
		case h.mount == cgroupRoot && parent != h.base:
			err = delegate(parent)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func copyFile(fromDir, toDir, name string) error {
	content, err := os.ReadFile(filepath.Join(fromDir, name))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(toDir, name), content, 0o600)
}

// delegate passes all of a version 2 cgroup's controllers on to its children.
func delegate(dir string) error {
	controllers, err := os.ReadFile(filepath.Join(dir, "cgroup.controllers"))
	for name := range strings.FieldsSeq(string(controllers)) {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, "cgroup.subtree_control"), []byte("+"+name), 0o600))
	}
	return err
}

// join moves this process into the cgroup.
func (g cgroup) join() error {
	for _, h := range g.hierarchies {
		if err := os.WriteFile(filepath.Join(h.base, g.name, "cgroup.procs"), []byte("0"), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// remove waits for dying processes to leave, and removes the cgroup with all below it.
func (g cgroup) remove() error {
	return lab.Poll(lab.Patience, func() (err error) {
		// The first goes last, since it is how a later run finds what is left.
		for _, h := range slices.Backward(g.hierarchies) {
			if err = removeTree(filepath.Join(h.base, g.name)); err != nil {
				break
			}
		}
		return err
	})
}

func removeTree(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeTree(filepath.Join(dir, entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	return os.Remove(dir)
}

// mount shows the hierarchies anew, so that they begin at this process's cgroup namespace.
func (g cgroup) mount() error {
	if g.hierarchies[0].mount == cgroupRoot {
		return mount("cgroup2", cgroupRoot, "")
	}
	err := mount("tmpfs", cgroupRoot, "")
	for _, h := range g.hierarchies {
		kind := "cgroup"
		if h.controllers == "" {
			kind = "cgroup2"
		}
		err = errors.Join(err, os.Mkdir(h.mount, 0o755), mount(kind, h.mount, h.controllers))
	}
	return err
}

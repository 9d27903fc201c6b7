package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"holdfast.dev/holdfast/test/internal/lab"
)

// Files in a node's folder.
const (
	bootFile = "boot.json"
	pidFile  = "init.pid"
)

// boot tells a node's first process what to run.
type boot struct {
	Hostname, Cgroup    string
	Containerd, Kubelet []string
	// Import is a command that loads the image whose path is added to it.
	Import, Images []string
}

func readBoot(dir string) (b boot, err error) {
	text, err := os.ReadFile(filepath.Join(dir, bootFile))
	if err == nil {
		err = json.Unmarshal(text, &b)
	}
	return b, err
}

// launchNode enters the node's cgroup first, which so becomes the root of the node's cgroup namespace.
func launchNode(dir string) error {
	b, err := readBoot(dir)
	if err != nil {
		return err
	}
	group, err := findCgroup(b.Cgroup)
	if err != nil {
		return err
	}
	if err := errors.Join(group.create(), group.join()); err != nil {
		return err
	}
	cmd := command(executable(), dir)
	cmd.Env = append(os.Environ(), roleEnv+"="+roleInit, "TMPDIR=/run")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWCGROUP,
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	if group.hierarchies[0].mount == cgroupRoot {
		// In version 2, kubelet can use controllers only once the root that it sees has no process.
		leaf := cgroup{group.hierarchies, filepath.Join(group.name, "init")}
		procs := filepath.Join(group.hierarchies[0].base, leaf.name, "cgroup.procs")
		err = errors.Join(os.Mkdir(filepath.Dir(procs), 0o755), leaf.join(), os.WriteFile(procs, []byte(strconv.Itoa(cmd.Process.Pid)), 0o600))
	}
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, pidFile), []byte(strconv.Itoa(cmd.Process.Pid)), 0o600); err != nil {
		return err
	}
	return fmt.Errorf("the node ended: %w", cmd.Wait())
}

func command(args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd
}

// runNode is the node's first process. It returns only if the node has failed.
func runNode(dir string) error {
	if os.Getpid() != 1 {
		return fmt.Errorf("%s is set, but this process is not the first of its namespace", roleEnv)
	}
	b, err := readBoot(dir)
	if err != nil {
		return err
	}
	// The file says that the launcher has finished moving this process between cgroups.
	err = lab.Poll(lab.Patience, func() error {
		_, err := os.Stat(filepath.Join(dir, pidFile))
		return err
	})
	if err == nil {
		err = errors.Join(unix.Sethostname([]byte(b.Hostname)), furnish(dir, b))
	}
	if err != nil {
		return err
	}

	containerd, kubelet := command(b.Containerd...), command(b.Kubelet...)
	if err := containerd.Start(); err != nil {
		return err
	}
	for _, image := range b.Images {
		if err := lab.Poll(lab.Patience, func() error { return command(append(b.Import, image)...).Run() }); err != nil {
			return fmt.Errorf("importing %s: %w", image, err)
		}
	}
	if err := kubelet.Start(); err != nil {
		return err
	}
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, 0, nil); {
		case err != nil && !errors.Is(err, unix.EINTR):
			return err
		case pid == containerd.Process.Pid || pid == kubelet.Process.Pid:
			return fmt.Errorf("containerd or kubelet exited with status %d", status.ExitStatus())
		}
	}
}

// furnish gives the node the usual paths, and keeps it from writing to the machine's.
func furnish(dir string, b boot) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	if err := mount("proc", "/proc", ""); err != nil {
		return err
	}
	group, err := findCgroup("")
	if err != nil {
		return err
	}
	if err := errors.Join(mount("sysfs", "/sys", ""), group.mount(), mount("tmpfs", "/run", "mode=755")); err != nil {
		return err
	}
	for _, path := range []string{"/var/lib", "/var/log"} {
		own := filepath.Join(dir, path)
		err = errors.Join(err, os.MkdirAll(own, 0o755), bind(own, path))
	}
	for name, value := range kubeletSysctls {
		file := filepath.Join("/run", "sysctl-"+filepath.Base(name))
		err = errors.Join(err, os.WriteFile(file, []byte(value+"\n"), 0o600), bind(file, "/proc/sys/"+name))
	}
	if err != nil {
		return err
	}
	if err := unix.MountSetattr(unix.AT_FDCWD, "/", 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return fmt.Errorf("making the root of %s read-only: %w", b.Hostname, err)
	}
	// Pods may ask for mount propagation. Having been private, these mounts have no peer outside the node.
	return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
}

func mount(kind, target, options string) error {
	if err := unix.Mount(kind, target, kind, 0, options); err != nil {
		return fmt.Errorf("mounting %s on %s: %w", kind, target, err)
	}
	return nil
}

func bind(source, target string) error {
	if err := unix.Mount(source, target, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("binding %s on %s: %w", source, target, err)
	}
	return nil
}

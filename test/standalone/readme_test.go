package standalone

import (
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"holdfast.dev/holdfast/test/internal/lab"
)

// The lab's first hosts have the README's addresses.
func TestREADME(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	_, config, _ := strings.Cut(lab.CodeBlock(t, "README.md", "kind: ClusterConfig"), "<<EOF\n")
	config, _, _ = strings.Cut(config, "EOF\n")
	l.WriteFile("config.yaml", config)
	keygen, run, _ := strings.Cut(lab.CodeBlock(t, "README.md", "holdfast run"), "\n")
	lab.Must(t, os.Symlink(lab.Binary(t), filepath.Join(l.Dir, "holdfast")))
	const enter = `cd "$0"; PATH="$0:$PATH"; `
	lab.Must(t, exec.Command("sh", "-ec", enter+keygen, l.Dir).Run())

	c := l.NewClusterOf(l.AddNodes(3))
	for _, d := range c.Daemons {
		d.Process = d.Host.NewProcess("sh", "-ec", enter+run, l.Dir)
		// The hosts share a name and a file system, which machines do not.
		d.Env = []string{"HOLDFAST_NODE_NAME=" + d.Host.Name, "HOLDFAST_SOCKET=" + d.Socket, "HOLDFAST_STATE_DIR=" + d.StateDir}
	}
	c.Start()
	c.WaitSettled()
	addrs := []netip.Addr{l.LAN.Addr(200), l.LAN.Addr(201)}
	lab.Eventually(t, l.Spread(addrs, c.Hosts...))
	for _, d := range c.Daemons {
		waitNoWarnings(d)
	}

	stream, holder := l.AddHost("client").Stream(addrs[0]), l.WaitHolder(addrs[0])
	holder.PowerOff()
	l.WaitHolder(addrs[0], holder)
	stream.WaitFlowing()
}

// Command demo shows a failover between three real daemons in private network namespaces.
package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

func main() {
	lab.Enter()
	if err := lab.Run("demo", demo); err != nil {
		fmt.Fprintln(os.Stderr, "The demo failed:", err)
		os.Exit(1)
	}
	step("Cleaned up. Nothing on this machine was changed.")
}

func demo(t lab.TB) {
	l := lab.New(t)
	addrs := l.LAN.VIPs(3)
	config := lab.PoolConfig(addrs...)
	step("Starting three nodes and a client on a private network, with this config:")
	indent(config)
	cluster := l.StartCluster(3, config)
	lab.Eventually(t, l.Spread(addrs, cluster.Hosts...))

	addr := addrs[0]
	holder := l.WaitHolder(addr)
	witness := cluster.On(cluster.Except(holder)[0])
	showStatus(t, witness)

	step("The client sends a datagram to %s every millisecond. They reach %s.", addr, holder)
	watcher, stream := l.Watch(), l.AddHost("client").Stream(addr)
	time.Sleep(2 * time.Second)

	step("Cutting the power of %s.", holder)
	holder.PowerOff()
	successor := l.WaitHolder(addr)
	stream.WaitFlowing()
	witness.WaitStatus(func(s lab.Status) error {
		if got := s.Address(addr).Holder; got != successor.Name {
			return fmt.Errorf("the holder is %q, want %s", got, successor)
		}
		return nil
	})
	showStatus(t, witness)

	lab.Must(t, watcher.NeverTwo())
	report := stream.Report()
	step("The datagrams now reach %s. The client was cut off for %d ms, and lost %d of %d.",
		stream.Receiver(), report.Outage.Round(time.Millisecond).Milliseconds(), report.Lost, report.Sent)
}

func showStatus(t lab.TB, d *lab.Daemon) {
	out, err := d.CLI("status")
	lab.Must(t, err)
	step("%s$ holdfast status", d.Host)
	indent(out)
}

func step(format string, args ...any) { fmt.Printf("\n==> "+format+"\n", args...) }

func indent(text string) {
	fmt.Println()
	for line := range strings.Lines(text) {
		fmt.Print("    ", line)
	}
}

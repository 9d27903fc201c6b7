package kubernetes

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/vip"
)

const secretPath = "/api/v1/namespaces/" + namespace + "/secrets/holdfast-keys"

func TestKeysLeaseAndUninstall(t *testing.T) {
	c := startCluster(t, ourCRD(t))
	addrs := c.LAN.VIPs(3)
	c.apply(lab.PoolConfig(addrs...))
	c.eventually(c.Spread(addrs, c.nodes...))
	c.WaitSettled()
	watcher := c.Watch()

	c.step("keys rotate in three edits")
	var secret corev1.Secret
	c.must(c.api.Get(secretPath, &secret))
	old, fresh := strings.TrimSpace(string(secret.Data["keys"])), vip.NewKey().Encode()
	setKeys := func(lines ...string) {
		c.patch(secretPath, fmt.Sprintf(`{"stringData":{"keys":%q}}`, strings.Join(lines, "\n")))
	}
	for _, keys := range [][]string{{old, fresh}, {fresh, old}, {fresh}} {
		setKeys(keys...)
		c.consistently(watcher.Unchanged)
	}

	c.step("a daemon that knows only the new key is heard")
	d := c.Daemons[0]
	d.Kill()
	d.Args = append(d.Args, "--key-file", c.WriteFile("fresh-key", fresh))
	d.Start()
	c.WaitSettled()
	d.Kill()
	d.Args = d.Args[:len(d.Args)-2]
	d.Start()
	c.WaitSettled()

	c.step("a spoilt Secret is reported, and a deleted one comes back with the keys in use")
	setKeys("not a key")
	c.eventually(c.warns("holdfast-keys", "line 1"))
	c.must(c.api.Request(http.MethodDelete, secretPath, nil, nil))
	c.eventually(func() error {
		var again corev1.Secret
		err := c.api.Get(secretPath, &again)
		if err == nil && strings.TrimSpace(string(again.Data["keys"])) != fresh {
			return errors.New("the Secret has other keys")
		}
		return err
	})
	c.WaitSettled()
	c.must(watcher.Unchanged())
	for _, d := range c.Daemons {
		if output := d.Logs() + string(d.Status().JSON); strings.Contains(output, old) || strings.Contains(output, fresh) {
			t.Errorf("a key is in the log or status of %s", d.Host)
		}
	}

	c.step("a clean stop gives up the Lease")
	c.patch(configsPath+"main/status", `{"status":{"pools":null}}`)
	c.eventually(c.statusMatchesKernels) // repaired, so the Lease has a live holder
	leader := c.leaseHolder()
	c.On(leader).Stop()
	if c.leaseHolder() == leader {
		t.Errorf("%s still holds the Lease", leader)
	}
	c.eventually(c.statusMatchesKernels, c.event("AddressMoved", "from "+leader.Name, "shutdown"))

	c.step("the last daemon leaves its addresses in place for a restart")
	rest := c.Except(leader)
	c.On(rest[0]).Stop()
	c.On(rest[1]).Stop()
	c.must(c.Spread(addrs, rest[1])())
	c.Start()
	c.eventually(c.Spread(addrs, c.nodes...), c.statusMatchesKernels)
	c.WaitSettled()
	c.nothingForbidden()

	c.step("but not after an uninstall, which takes the RBAC rules first")
	// As on a busy node, the signal and the news of the deletion wait for the daemon together.
	for _, d := range c.Daemons {
		d.Freeze()
	}
	c.api.Kubectl("delete", "--wait=false", "-f", lab.RepoPath(t, "deploy/holdfast.yaml"))
	for _, d := range c.Daemons {
		d.Signal(syscall.SIGTERM)
		d.Thaw()
	}
	for _, d := range c.Daemons {
		d.Wait()
	}
	c.must(c.released(addrs...)())
	_, err := c.object("main")
	c.must(err)
}

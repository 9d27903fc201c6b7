package e2e

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	noobaav1 "holdfast.dev/holdfast/controller/api/noobaa/v1alpha1"
	"holdfast.dev/holdfast/test/e2e/internal/cluster"
	"holdfast.dev/holdfast/test/internal/lab"
	"holdfast.dev/holdfast/test/internal/noobaacore"
)

const (
	noobaaPath = "/apis/noobaa.io/v1alpha1/namespaces/noobaa/noobaas/noobaa"

	// There is no provisioner. The volumes are folders of one node, which draws the pod there.
	noobaaVolume = `---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {
  capacity: {storage: 50Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /var/lib/%[1]s, type: DirectoryOrCreate},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%[2]s]}]}]}}}}
`
	noobaaManifest = `apiVersion: noobaa.io/v1alpha1
kind: NooBaa
metadata: {name: noobaa, namespace: noobaa}
spec: {image: %q, mongoImage: localhost/mongo:1, coreResources: {}, mongoResources: {}}
`
	noobaaImage = "localhost/noobaa-core:1"

	// fakeAWS takes the place of the AWS CLI unless $E2E_AWS names it.
	fakeAWS = `#!/bin/sh
test "$1 $3 $4 $5" = "--endpoint-url --no-verify-ssl s3 ls" || exit 2
exec curl -fsSk --aws-sigv4 aws:amz:us-east-1:s3 --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" "$2"
`
)

// noobaaImages builds the stand-ins. The database's has this machine's bash, and mongod where the official image has it.
func noobaaImages(t *testing.T, l *lab.Lab) []string {
	standin := filepath.Join(l.Dir, "noobaa-standin")
	lab.Must(t, lab.Build("test/internal/noobaacore/standin", standin, "-ldflags=-s -w"))
	database := map[string]string{"bash": lab.Program(t, "bash"), "mongod": standin}
	core := map[string]string{"core": standin, "../noobaa_init_files/noobaa_init.sh": standin}
	return []string{
		cluster.Image{Name: noobaaImage, Programs: core, Entrypoint: []string{"/bin/core"}}.Write(t, l),
		cluster.Image{Name: "localhost/mongo:1", Programs: database}.Write(t, l),
	}
}

func testNooBaa(s *site) {
	s.install()
	lent := s.lab.LAN.VIPs(42)[40:]
	s.cluster.Kubectl("patch", "clusterconfig", "main", "--type=merge", "-p",
		fmt.Sprintf(`{"spec":{"workloadPlane":{"virtualIPPools":{"noobaa":{"serviceAddresses":["%s-%s"]}}}}}`, lent[0], lent[1]))
	for _, name := range []string{"noobaa-a", "noobaa-b"} {
		s.cluster.Apply(fmt.Sprintf(noobaaVolume, name, s.cluster.Nodes[0].Name))
	}
	credentials := func() string {
		return s.cluster.Kubectl("-n", "noobaa", "get", "secrets", "-l", "app=noobaa", "-o", "jsonpath={.items[*].data}")
	}

	s.Log("a pod that cannot start is replaced once the spec is corrected")
	s.cluster.Apply(fmt.Sprintf(noobaaManifest, cluster.StandinImage))
	s.eventually(func() error { return s.cluster.Get("/api/v1/namespaces/noobaa/pods/noobaa-core-0", nil) })
	s.cluster.Apply(fmt.Sprintf(noobaaManifest, noobaaImage))
	s.followReadme(s.waitForS3(lent).Readme)
	first := credentials()
	kept := s.keeps("/api/v1/namespaces/noobaa/persistentvolumeclaims/mongo-datadir-noobaa-core-0",
		"/api/v1/namespaces/noobaa/persistentvolumeclaims/logdir-noobaa-core-0")

	s.Log("a NooBaa made again has the data and credentials of the last")
	s.deleteNooBaa(lent)
	s.cluster.Apply(fmt.Sprintf(noobaaManifest, noobaaImage))
	s.waitForS3(lent)
	s.must(kept())
	if credentials() != first {
		s.Error("the credentials have changed")
	}
	s.must(s.audit.nothingRefused())

	s.deleteNooBaa(lent)
	s.cluster.Kubectl("-n", "noobaa", "delete", "pvc,secret", "-l", "app=noobaa")
	s.cluster.Kubectl("patch", "clusterconfig", "main", "--type=merge", "-p", `{"spec":{"workloadPlane":{"virtualIPPools":{"noobaa":null}}}}`)
}

// waitForS3 waits until the NooBaa is Ready, and a client outside lists its buckets on a virtual IP.
func (s *site) waitForS3(lent []netip.Addr) noobaav1.NooBaaStatus {
	s.Helper()
	var object noobaav1.NooBaa
	lab.EventuallyWithin(s, 2*lab.Patience, func() error {
		err := s.cluster.Get(noobaaPath, &object)
		if status := object.Status; err == nil && (status.Phase != noobaav1.PhaseReady || len(status.Services.ServiceS3.ExternalIP) != 1) {
			err = fmt.Errorf("the NooBaa has %+v and %+v", status.Conditions, status.Services)
		}
		return err
	})
	url := object.Status.Services.ServiceS3.ExternalIP[0]
	if url != "https://"+lent[0].String()+":443" && url != "https://"+lent[1].String()+":443" {
		s.Fatalf("S3 is at %s, want one of %v", url, lent)
	}
	keys := s.cluster.Kubectl("-n", "noobaa", "get", "secret", object.Status.Accounts.Admin.SecretRef.Name,
		"-o", "go-template={{base64decode .data.AWS_ACCESS_KEY_ID}}:{{base64decode .data.AWS_SECRET_ACCESS_KEY}}")
	var buckets string
	s.eventually(func() (err error) {
		buckets, err = s.client.Output(exec.Command(lab.Program(s, "curl"), "-fsSk", "--noproxy", "*", "--max-time", "2",
			"--aws-sigv4", "aws:amz:us-east-1:s3", "--user", keys, url))
		return err
	})
	s.wantText("the list of buckets", buckets, noobaacore.Bucket)
	return object.Status
}

// followReadme gives every command of the readme to a shell on the client.
func (s *site) followReadme(readme string) {
	s.Helper()
	script := "set -e; shopt -s expand_aliases; trap 'kill $(jobs -p)' EXIT\n"
	for line := range strings.Lines(readme) {
		if strings.HasPrefix(line, "    ") {
			script += line
		} else if strings.HasPrefix(line, "Then list") { // a reader waits for the forwards
			script += "for port in 11443 10443; do curl -sk --retry 10 --retry-delay 1 --retry-connrefused https://localhost:$port; done\n"
		}
	}
	aws := filepath.Join(s.client.Dir, "aws")
	if installed := os.Getenv("E2E_AWS"); installed != "" {
		s.must(os.Symlink(installed, aws))
	} else {
		s.must(os.WriteFile(aws, []byte(fakeAWS), 0o700))
	}
	cmd := exec.Command(lab.Program(s, "bash"), "-c", script)
	cmd.Env = append(s.cluster.Env(aws), "AWS_EC2_METADATA_DISABLED=true")
	out, err := s.client.Output(cmd)
	s.must(err)
	s.wantText("the readme's output", out, "email: admin@noobaa.io", "the stand-in has no console", noobaacore.Bucket)
}

func (s *site) deleteNooBaa(lent []netip.Addr) {
	s.Helper()
	s.cluster.Kubectl("-n", "noobaa", "delete", "noobaa", "noobaa")
	// The garbage collector looks for new CRDs every 30 s.
	lab.EventuallyWithin(s, 2*lab.Patience, func() error {
		if left := s.cluster.Kubectl("-n", "noobaa", "get", "statefulsets,services,pods", "-o", "name"); left != "" {
			return fmt.Errorf("still there: %s", left)
		}
		return nil
	})
	for _, addr := range lent {
		s.eventually(s.lab.HeldBy(addr))
	}
}

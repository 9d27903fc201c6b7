package clusterconfig

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
	"holdfast.dev/holdfast/healthcheck"
)

func checkLimit(spec v1alpha1.ClusterConfigSpec) error {
	count, entries := 0, 0
	if spec.ControlPlane.Ingress.ManagedVirtualIP != nil {
		count++
	}
	for _, pool := range spec.WorkloadPlane.VirtualIPPools {
		count += len(pool.Addresses)
		entries += len(pool.ServiceAddresses)
	}
	if entries > maxLentEntries {
		return fmt.Errorf("has %d entries of serviceAddresses, but the limit is %d; use ranges", entries, maxLentEntries)
	}
	if count > MaxAddresses {
		return fmt.Errorf("lists %d addresses, but the limit is %d", count, MaxAddresses)
	}
	return nil
}

func checkPoolName(name string) error {
	switch {
	case name == ControlPlanePool:
		return errors.New("is reserved for the managed virtual IP; rename the pool")
	case IsServicePool(name):
		return fmt.Errorf("begins with %q, which is reserved for Services' addresses; rename the pool", servicePoolPrefix)
	case name == "" || len(name) > 253 || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return errors.New("is not a pool name: use 1 to 253 printable characters")
	}
	return nil
}

// checkSettings finds the faults in everything but a pool's addresses.
func checkSettings(name string, pool v1alpha1.VirtualIPPoolSpec) []Problem {
	var problems []Problem
	report := func(code ProblemCode, field, value, message string) {
		problems = append(problems, Problem{Code: code, Pool: name, Field: poolField(name) + "." + field, Value: value, Message: message})
	}

	for _, key := range slices.Sorted(maps.Keys(pool.NodeSelector)) {
		if len(validation.IsQualifiedName(key)) > 0 || len(validation.IsValidLabelValue(pool.NodeSelector[key])) > 0 {
			report(InvalidPlacement, "nodeSelector", key+"="+pool.NodeSelector[key], "is not a label that a node can have")
		}
	}

	effects := []corev1.TaintEffect{"", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	for i, t := range pool.Tolerations {
		field := fmt.Sprintf("tolerations[%d].", i)
		switch exists := t.Operator == corev1.TolerationOpExists; {
		case !exists && t.Operator != "" && t.Operator != corev1.TolerationOpEqual:
			report(InvalidPlacement, field+"operator", string(t.Operator), "must be Equal or Exists")
		case !exists && t.Key == "":
			report(InvalidPlacement, field+"key", "", "may be empty only with operator Exists")
		case !slices.Contains(effects, t.Effect):
			report(InvalidPlacement, field+"effect", string(t.Effect), "must be NoSchedule, PreferNoSchedule or NoExecute")
		}
	}

	if pool.Healthcheck == nil || pool.Healthcheck.HTTPGet == nil {
		return problems
	}
	get := pool.Healthcheck.HTTPGet
	if get.Port != nil && (*get.Port < 1 || *get.Port > 65535) {
		report(InvalidCheck, "healthcheck.httpGet.port", strconv.Itoa(*get.Port), "is out of range: a port is from 1 to 65535")
	}
	if scheme := healthcheck.Scheme(get.Scheme); scheme != "" && scheme != healthcheck.HTTP && scheme != healthcheck.HTTPS {
		report(InvalidCheck, "healthcheck.httpGet.scheme", get.Scheme, "must be HTTP or HTTPS")
	}
	if host, err := netip.ParseAddr(get.Host); get.Host != "" && (err != nil || host.IsMulticast()) {
		report(InvalidCheck, "healthcheck.httpGet.host", get.Host, "is not a host's IPv4 address; leave it out to check the node's own")
	}
	if _, err := url.ParseRequestURI("/" + get.Path); err != nil {
		report(InvalidCheck, "healthcheck.httpGet.path", get.Path, "is not the path of a URL")
	}
	return problems
}

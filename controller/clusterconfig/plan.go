package clusterconfig

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
	"holdfast.dev/holdfast/controller/internal/usertext"
	"holdfast.dev/holdfast/healthcheck"
	"holdfast.dev/holdfast/vip"
)

const (
	// ControlPlanePort is where the control plane's ingress listens.
	ControlPlanePort = 8443

	rolePrefix = "node-role.kubernetes.io/"
)

// PoolPlan is a pool as one node sees it.
type PoolPlan struct {
	// Pool lacks only its Health.
	Pool vip.Pool
	// Check is zero if the pool has none.
	Check healthcheck.Target
	// Implicit says that nobody asked for Check, so it may well fail everywhere.
	Implicit bool
	// Local says that the pool follows Services' endpoints. It has the Check of the pool that lent its addresses.
	Local bool
}

// Plan returns each pool of d as it stands for a node, and when a toleration next runs out, if ever.
// The loans that d covers form pools of their own.
func Plan(d Document, node Node, now time.Time, loans ...Loan) (pools []PoolPlan, again time.Time) {
	lent, checks := sortLoans(d, loans), targets{}
	for _, name := range poolOrder(d.Pools) {
		spec := d.Pools[name]
		s := standing{fit: vip.Eligible}
		s.weighLabels(name, spec.NodeSelector, node)
		s.weighDrain(node.Drain)
		for _, taint := range node.Taints {
			if until := s.weighTaint(taint, spec.Tolerations, now); !until.IsZero() && (again.IsZero() || until.Before(again)) {
				again = until
			}
		}
		plan := PoolPlan{Pool: vip.Pool{
			Name: name, Addresses: usableAddresses(spec.Addresses), Fit: s.fit, Why: s.why,
			Interface: spec.Interface, Preferred: spec.PreferredNodes, Sticky: !ptr.Deref(spec.Rebalance, true),
		}}
		if plan.Implicit = spec.Healthcheck == nil; plan.Implicit {
			plan.Check = implicitTarget(plan.Pool.Addresses, node)
		} else {
			plan.Check, plan.Pool.HealthRequired = checks.of(name, *spec.Healthcheck, node), spec.Healthcheck.Required
		}
		pools = append(pools, lent.plans(plan, spec.KeepTogether)...)
	}
	return pools, again
}

// controlPlanePool has no selector, because either of two labels will do.
func controlPlanePool(address string) v1alpha1.VirtualIPPoolSpec {
	pool := v1alpha1.VirtualIPPoolSpec{
		Addresses:   []string{address},
		Healthcheck: &v1alpha1.HealthcheckSpec{HTTPGet: &v1alpha1.HTTPGetSpec{Port: new(ControlPlanePort)}},
	}
	for _, role := range []string{"bootstrap", "control-plane", "infra", "master"} {
		pool.Tolerations = append(pool.Tolerations, corev1.Toleration{
			Key: rolePrefix + role, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule,
		})
	}
	return pool
}

// standing is the worst fit found so far, and its first cause.
type standing struct {
	fit vip.Fit
	why string
}

func (s *standing) lower(fit vip.Fit, why string) {
	if fit < s.fit {
		s.fit, s.why = fit, why
	}
}

func (s *standing) weighLabels(pool string, selector map[string]string, node Node) {
	if missing := node.lacks(selector); missing != "" {
		s.lower(vip.Excluded, "lacks the label "+usertext.Quote(missing))
	}
	_, master := node.Labels[rolePrefix+"master"]
	_, controlPlane := node.Labels[rolePrefix+"control-plane"]
	if pool == ControlPlanePool && !master && !controlPlane {
		s.lower(vip.Excluded, "has neither the master nor the control-plane role")
	}
}

func (s *standing) weighDrain(drain string) {
	switch drain {
	case "", "false":
	case "force":
		s.lower(vip.Excluded, "drained by force")
	default:
		s.lower(vip.Drained, "drained")
	}
}

// weighTaint returns when the taint's toleration runs out, if that is still to come.
func (s *standing) weighTaint(taint Taint, tolerations []corev1.Toleration, now time.Time) (until time.Time) {
	evicts := taint.Effect == corev1.TaintEffectNoExecute
	// Kubernetes sets node.kubernetes.io taints when it loses touch with a node, which says nothing of its link.
	if !evicts && taint.Effect != corev1.TaintEffectNoSchedule || strings.HasPrefix(taint.Key, "node.kubernetes.io/") {
		return time.Time{}
	}
	for _, toleration := range tolerations {
		if !tolerates(toleration, taint) {
			continue
		}
		// As for pods, the first toleration that matches decides.
		if !evicts || toleration.TolerationSeconds == nil {
			return time.Time{}
		}
		const century = 100 * 365 * 24 * 3600 // keeps the duration from overflowing
		grace := time.Duration(min(max(*toleration.TolerationSeconds, 0), century)) * time.Second
		if until = cmp.Or(taint.Added, now).Add(grace); grace > 0 && now.Before(until) {
			return until
		}
		s.lower(vip.Excluded, "the toleration of the taint "+taint.String()+" ran out")
		return time.Time{}
	}
	fit := vip.Tainted
	if evicts {
		fit = vip.Excluded
	}
	s.lower(fit, "has the taint "+taint.String())
	return time.Time{}
}

func tolerates(t corev1.Toleration, taint Taint) bool {
	if t.Effect != "" && t.Effect != taint.Effect {
		return false
	}
	if t.Operator == corev1.TolerationOpExists {
		return t.Key == "" || t.Key == taint.Key
	}
	return (t.Operator == "" || t.Operator == corev1.TolerationOpEqual) && t.Key == taint.Key && t.Value == taint.Value
}

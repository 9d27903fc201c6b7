package daemon

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/daemon/internal/doctor"
	"holdfast.dev/holdfast/daemon/internal/follow"
	"holdfast.dev/holdfast/vip"
)

// Finding is the outcome of one of Doctor's checks.
type Finding = doctor.Finding

// The levels of a Finding.
const (
	LevelOK      = doctor.OK
	LevelSkipped = doctor.Skipped
	LevelWarning = doctor.Warning
	LevelProblem = doctor.Problem
)

// Doctor examines this node and the way to its peers. It changes nothing, and contacts only the daemon and those peers.
// The settings are the running daemon's. If there is none, they are the options that one would be started with.
func Doctor(ctx context.Context, options Options) ([]Finding, error) {
	status, err := Client{Socket: options.Socket}.Status(ctx)
	if errors.Is(err, ErrNotRunning) {
		return examineSetup(ctx, options, err)
	}
	if err != nil {
		return nil, err
	}
	report := doctor.Report{}
	report.Add(doctor.OK, "daemon", "holdfast %s is running as %s", status.Version, status.Node)
	report.Add(doctor.OK, "capabilities", "the daemon has NET_ADMIN and NET_RAW") // or it would not have started
	if status.Gossip.Address.IsValid() {
		report.Add(doctor.OK, "ports", "gossip listens on %s, UDP and TCP", status.Gossip.Address)
	}
	for _, w := range status.Warnings {
		level := doctor.Problem
		if slices.Contains([]vip.WarningCode{WarningStoreDamaged, WarningStoreNewer, WarningControllerBlocked, WarningPreferredUnknown, vip.WarnSideCopy}, w.Code) {
			level = doctor.Warning // already dealt with, no harm to the addresses, or judged by a check below
		}
		report.Add(level, string(w.Code), "%s", w.Message)
	}
	report.Host(status.Addresses, status.Gossip.ARPArbiter)
	if status.Gossip.Address.IsValid() {
		report.Peers(ctx, status.Gossip.Address, status.Gossip.Seeds, status.Members, status.Warnings)
	}
	return report, nil
}

func examineSetup(ctx context.Context, options Options, notRunning error) ([]Finding, error) {
	if err := options.validate(); err != nil {
		return nil, err
	}
	report := doctor.Report{}
	report.Add(doctor.Warning, "daemon", "%v", notRunning)
	report.Capabilities()
	bind := netip.AddrPortFrom(options.BindAddress, options.GossipPort)
	report.Ports(ctx, bind, options.MetricsListen, options.DNSListen)
	if options.KeyFile != "" {
		if _, err := parseKeyFile(options.KeyFile, follow.File{Path: options.KeyFile, Limit: maxKeyFileSize}.Read()); err != nil {
			report.Add(doctor.Problem, string(WarningKeyMissing), "%v", err)
		}
	}
	var addresses []vip.AddressStatus
	if options.fileMode() {
		content := follow.File{Path: options.ConfigFile, Limit: clusterconfig.MaxFileSize}.Read()
		document, err := parseConfigFile(options.ConfigFile, content, clusterconfig.Document{})
		if err != nil {
			report.Add(doctor.Problem, string(WarningConfigUnusable), "%v", err)
		}
		for _, problem := range document.Problems {
			report.Add(doctor.Problem, string(WarningConfigInvalid), "%s", problem)
		}
		plans, _ := clusterconfig.Plan(document, clusterconfig.Node{}, time.Now())
		for _, plan := range plans {
			addresses = append(addresses, report.Pool(plan.Pool)...)
		}
	} else {
		report.Add(doctor.Skipped, "routes", "no addresses are known; start the daemon, or pass --config FILE")
	}
	report.Host(addresses, options.ARPArbiter)

	report.Peers(ctx, bind, examineJoin(ctx, options, &report), nil, nil)
	return report, nil
}

// examineJoin returns the seeds that a daemon would try.
func examineJoin(ctx context.Context, options Options, report *doctor.Report) []netip.AddrPort {
	hosts, _ := parseJoin(options.Join, options.GossipPort) // validated
	for i := range hosts {
		if host := &hosts[i]; host.name != "" {
			if host.addresses, host.err = lookUp(ctx, host.name); host.err != nil {
				report.Add(doctor.Problem, string(WarningJoinUnresolved), "--join: %v; correct the name, or give the peer's address", host.err)
			}
		}
	}
	own := cmp.Or(familyOf(options.BindAddress), commonFamily(hosts))
	for _, w := range familyWarnings(own, hosts) {
		report.Add(doctor.Problem, string(w.Code), "%s", w.Message)
	}
	return own.endpoints(hosts)
}

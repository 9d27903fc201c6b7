package main

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"holdfast.dev/holdfast/test/internal/lab"
)

var (
	nothingLost  = never("nothing lost", lost)
	nothingMoves = never("nothing moves", moves)
	neverTwo     = never("never two holders", twoHolders)
	evenSpread   = never("even spread afterwards", uneven)
)

func allRows(s settings) []row {
	return slices.Concat(deathRows(), plannedRows(s), checkRows(), daemonRows(), ipv6Rows(), returnRows(), enduranceRows(s), scaleRows(s), serviceRows(s), exportRows(s))
}

// facing puts the programs, by default all three, before a fault.
func facing(c company, shape layout, fault func(*scene) sample, programs ...program) []series {
	if len(programs) == 0 {
		programs = []program{holdfast, metalK8s, tuned}
	}
	var all []series
	for _, p := range programs {
		s := series{label: p.String(), company: c, trial: func(t lab.TB) sample { return fault(newScene(t, p, shape)) }}
		if c == alone && p.keepalived && p.interval%holdfast.interval == 0 {
			s.company = sideBySide // a few milliseconds of noise do not show in hundreds
		}
		all = append(all, s)
	}
	return all
}

func deathRows() []row {
	rows := []row{deathRow(layout{})}
	for _, interval := range []time.Duration{50 * time.Millisecond, 10 * time.Millisecond} {
		name, rival := "death-"+interval.String(), program{keepalived: true, interval: interval}
		rows = append(rows, row{
			name: name, event: fmt.Sprintf("Holder's node dies, %d ms heartbeat", interval.Milliseconds()),
			show: []metric{outage}, series: facing(alone, layout{}, death, program{interval: interval}, rival),
			targets: []target{ratio("median ≤ 0.7 of tuned keepalived's", outcome.median, outage, 0.7, seriesKey{name, rival.String()})},
		})
	}
	return append(rows, row{
		name: "double-death", event: "Holder and its first standby die together",
		show: []metric{outage}, series: facing(sideBySide, layout{}, doubleDeath),
		targets: []target{atMost(outage, 500)},
	}, row{
		name: "carrier", event: "Holder loses carrier on the address's link", against: "death",
		show: []metric{outage}, series: facing(alone, layout{twoLinks: true}, carrierLoss),
		targets: []target{
			ratio("median no slower than a death", outcome.median, outage, 1, seriesKey{"death", holdfast.String()}),
			atMost(outage, 250),
		},
	}, row{
		name: "dead-link", event: "The address's link drops everything, carrier and gossip up",
		show: []metric{outage}, series: facing(sideBySide, layout{twoLinks: true}, deadLink),
		targets: []target{atMost(outage, 2000)},
	})
}

func planned(name, event string, all ...series) row {
	return row{
		name: name, event: event, series: all,
		show: []metric{outage, lost, twoHolders}, targets: []target{nothingLost, atMost(twoHolders, 100)},
	}
}

func plannedRows(s settings) []row {
	return []row{
		sigtermRow(layout{}),
		planned("rebalance", "Rebalance to a new node", series{label: holdfast.String(), trial: rebalance}),
		planned("label", "Holder's Node loses the pool's label", series{label: holdfast.String(), company: alone, session: relabel(s.trials)}),
	}
}

func checkRows() []row {
	failing := func(name, event string, limit float64, fail func(*lab.Server)) row {
		return row{
			name: name, event: event, series: facing(sideBySide, layout{check: true}, failCheck(fail)),
			show: []metric{movedAfter}, targets: []target{atMost(movedAfter, limit)},
		}
	}
	return []row{
		failing("check-refuses", "Check refuses connections", 1000, (*lab.Server).Refuse),
		failing("check-503", "Check returns 503", 1000, func(s *lab.Server) { s.Respond(http.StatusServiceUnavailable) }),
		failing("check-hangs", "Check hangs", 3500, (*lab.Server).Hang),
		{
			name: "check-blip", event: "One probe fails", series: facing(sideBySide, layout{check: true}, failOneProbe),
			show: []metric{moves}, targets: []target{nothingMoves},
		},
	}
}

func harmless(name, event string, shape layout, fault func(*scene) sample) row {
	return row{
		name: name, event: event, series: facing(sideBySide, shape, fault),
		show: []metric{moves, lost, twoHolders}, targets: []target{nothingMoves, nothingLost},
	}
}

func daemonRows() []row {
	cutOff := func(name, event string, fault func(*scene) sample, programs ...program) row {
		return row{
			name: name, event: event, series: facing(sideBySide, layout{}, fault, programs...),
			show:    []metric{twoHolders, lost},
			targets: []target{neverTwo, nothingLost, never("status names the cause", unexplained)},
		}
	}
	return []row{
		sigkillRow(layout{}),
		harmless("sigkill-restart", "SIGKILL and restart within 5 s", layout{}, killAndRestart),
		freezeRow(layout{}),
		cutOff("firewall", "Holder's control traffic firewalled both ways", firewall(lab.BothWays)),
		cutOff("firewall-in", "The same, inbound only", firewall(lab.Inbound)),
		cutOff("firewall-out", "The same, outbound only", firewall(lab.Outbound)),
		cutOff("wrong-key", "A node starts with the wrong key", wrongKey, holdfast),
		{
			name: "delete", event: "Another program deletes the address", series: facing(sideBySide, layout{}, deleteAddress),
			show: []metric{backAfter, moves}, targets: []target{atMost(backAfter, 50), nothingMoves},
		},
		{
			name: "from-keepalived", event: "A keepalived on one of the nodes lets go", series: []series{{label: holdfast.String(), trial: succeedKeepalived}},
			show: []metric{outage, twoHolders}, targets: []target{atMost(outage, 500), neverTwo},
		},
	}
}

func returnRows() []row {
	returning := func(name, event string, all []series) row {
		return row{
			name: name, event: event, series: all, show: []metric{twoHolders, outage},
			targets: []target{atMost(twoHolders, 500), atMost(outage, 100), never("the returning node yields", didNotYield)},
		}
	}
	return []row{
		returning("return-2s", "An isolated holder returns after 2 s", facing(sideBySide, layout{}, isolate(2*time.Second))),
		returning("return-gateway", "The same with two nodes and a gateway", facing(sideBySide, layout{pair: true}, isolate(2*time.Second), holdfast)),
		returning("return-2m", "An isolated holder returns after 2 min", facing(dormant, layout{}, isolate(2*time.Minute))),
	}
}

func enduranceRows(s settings) []row {
	return []row{{
		name: "loss", event: fmt.Sprintf("5%% of all frames lost for %g min", s.endurance.Round(6*time.Second).Minutes()),
		show: []metric{moves}, series: facing(enduring, layout{}, endure(s.endurance, 5)), targets: []target{nothingMoves},
	}, {
		name: "saturation", event: fmt.Sprintf("All cores saturated for %g min", s.endurance.Round(6*time.Second).Minutes()), load: saturate(s.endurance),
		show: []metric{moves}, series: facing(enduring, layout{}, endure(s.endurance, 0)), targets: []target{nothingMoves},
	}}
}

func scaleRows(s settings) []row {
	fiveNodes := seriesKey{"fifty-nodes", "Holdfast, 5 nodes"}
	return []row{{
		name: "thousand", event: "1,000 addresses on 3 nodes, one dies",
		show: []metric{lastBack}, series: []series{{label: holdfast.String(), company: alone, trial: thousand}},
		targets: []target{atMost(lastBack, 350), evenSpread},
	}, {
		name: "idle", event: "Idle, 250 addresses on 3 nodes; per node",
		show:    []metric{cpu, resident, framesOut, framesIn},
		series:  []series{{label: holdfast.String(), company: alone, session: idle(s.idle)}},
		targets: []target{atMost(cpu, 1), atMost(resident, 40), atMost(framesOut, 80)},
	}, {
		name: "fifty-nodes", event: "50 nodes, 1,000 addresses; idle per node, then one dies",
		show: []metric{framesOut, framesIn, lastBack},
		series: []series{
			{label: "Holdfast, 50 nodes", company: alone, session: crowd(50, s.trials, s.idle/4)},
			{label: fiveNodes.label, company: alone, session: crowd(5, 0, s.idle/4)},
		},
		targets: []target{
			ratio("busiest node sends ≤ 2 times the frames at 5 nodes", outcome.worst, framesOut, 2, fiveNodes),
			atMost(lastBack, 350), atMost(outage, 350),
		},
	}, {
		name: "many-addresses", event: "4,096 addresses on 3 nodes, added by an edit; then one dies",
		show: []metric{placeEach, failoverEach, memoryEach, resident, lastBack},
		series: []series{
			{label: "Holdfast, 4,096", company: alone, trial: grow(4096)},
			{label: "Holdfast, 400", company: alone, trial: grow(400)},
		},
		targets: []target{atMost(lastBack, ms(recovery)).called("every address comes back"), evenSpread},
	}}
}

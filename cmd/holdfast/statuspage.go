package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"holdfast.dev/holdfast/controller"
	"holdfast.dev/holdfast/daemon"
	"holdfast.dev/holdfast/vip"
)

// maxAddressRows is how many addresses get a row each. Beyond it, those that are alike share one.
const maxAddressRows = 32

func statusPage(status daemon.Status, now time.Time, all bool) *page {
	p := newPage()
	p.row("Node:", fmt.Sprintf("%s, holdfast %s, started %s", status.Node, status.Version, ago(now, status.Started)))
	p.row("Config:", describeConfig(status.Config, now))
	if status.Gossip.Address.IsValid() {
		p.row("Gossip:", fmt.Sprintf("%s, %s", status.Gossip.Address, count(status.Gossip.Keys, "key")))
	} else {
		p.row("Gossip:", "off")
	}
	if status.ClusterID != "" {
		p.row("Cluster:", status.ClusterID)
	}
	if status.Drain.Drained() {
		p.row("Drained:", describeDrain(status.Drain))
	}
	p.line("")
	addAddresses(p, status, now, all)
	if len(status.Checks) > 0 {
		p.line("")
		p.row("CHECK", "POOLS", "VERDICT", "SINCE", "LAST PROBE")
		for _, check := range status.Checks {
			verdict, last := string(check.Verdict), check.Error
			if check.Implicit {
				verdict += " (implicit check)"
			}
			if last == "" && !check.LastProbe.IsZero() {
				last = "passed in " + milliseconds(check.Latency)
			}
			p.row(check.Target, strings.Join(check.Pools, ","), verdict, ago(now, check.Since), last)
		}
	}
	p.line("")
	p.row("MEMBER", "ADDRESS", "STATE", "HOLDS")
	for _, member := range status.Members {
		address, _ := member.Address.MarshalText() // it cannot fail, and is empty for no address
		p.row(member.Name, string(address), string(member.State), strconv.Itoa(member.Holds))
	}
	addPeers(p, status.Peers, now)
	if len(status.Warnings) > 0 {
		p.line("")
		addWarnings(p, status.Warnings)
	}
	return p
}

func addPeers(p *page, peers []controller.Peer, now time.Time) {
	if len(peers) == 0 {
		return
	}
	p.line("")
	p.row("PEER CLUSTER", "SECRET", "STATE", "SINCE", "ENDPOINTS")
	for _, peer := range peers {
		endpoints := "none"
		switch left := peer.Expires.Sub(now); {
		case peer.Followed():
			endpoints = "followed"
		case left > 0:
			endpoints = fmt.Sprintf("kept for %s more", left.Round(time.Second))
		}
		p.row(peer.ID, peer.Secret, string(peer.State), ago(now, peer.Since), endpoints)
	}
}

func addWarnings(p *page, warnings []vip.Warning) {
	for _, w := range warnings {
		p.line(fmt.Sprintf("Warning (%s): %s", w.Code, w.Message))
	}
}

func describeConfig(config daemon.ConfigStatus, now time.Time) string {
	var origin string
	switch config.Source {
	case daemon.SourceNone:
		return "none yet"
	case daemon.SourceFile:
		origin = config.File
	case daemon.SourceKubernetes:
		origin = "Kubernetes"
	case daemon.SourceStore:
		origin = "this node's store"
	default:
		origin = "a " + string(config.Source)
	}
	text := fmt.Sprintf("from %s, %s, applied %s", origin, config.Version, ago(now, config.Applied))
	if !config.Confirmed {
		text += "; may be out of date"
	}
	return text
}

func describeDrain(drain daemon.Drain) string {
	var causes []string
	if drain.Command {
		causes = append(causes, "by `holdfast drain`")
	}
	if drain.Annotation {
		causes = append(causes, "by the Node's annotation holdfast.dev/drain")
	}
	if drain.Forced {
		return strings.Join(causes, " and ") + ", forced"
	}
	return strings.Join(causes, " and ")
}

// addressRow is one address, or the first of several that are alike.
type addressRow struct {
	vip.AddressStatus
	others int
}

func addAddresses(p *page, status daemon.Status, now time.Time, all bool) {
	if len(status.Addresses) == 0 {
		p.line("No addresses are configured.")
		return
	}
	grouped := !all && len(status.Addresses) > maxAddressRows
	p.row("ADDRESS", "POOL", "HOLDER", "SINCE", "WHY", "NEXT", "THIS NODE")
	for _, row := range addressRows(status.Addresses, grouped) {
		address, holder, why := row.Address.String(), row.Holder, string(row.Reason)
		if row.others > 0 {
			address += fmt.Sprintf(" +%d", row.others)
		}
		if row.State != vip.StateHeld {
			holder, why = "("+string(row.State)+")", row.Detail
		}
		if row.MovedTo != "" {
			holder += " (by `holdfast move`)"
		}
		p.row(address, row.Pool, holder, ago(now, row.Since), why, row.Successor, describeStanding(row.AddressStatus, status.Node))
	}
	if grouped {
		p.line(fmt.Sprintf("%d addresses; those that are alike share a row, with the time of the latest move. --all lists each.", len(status.Addresses)))
	}
}

func addressRows(addresses []vip.AddressStatus, grouped bool) []addressRow {
	var rows []addressRow
	alike := map[vip.AddressStatus]int{} // an address's traits, and its row
	for _, a := range addresses {
		traits := vip.AddressStatus{Pool: a.Pool, State: a.State, Holder: a.Holder, MovedTo: a.MovedTo, Reason: a.Reason, Interface: a.Interface, Eligible: a.Eligible}
		i, found := alike[traits]
		if !found || !grouped {
			alike[traits] = len(rows)
			rows = append(rows, addressRow{AddressStatus: a})
			continue
		}
		row := &rows[i]
		row.others++
		if a.Since.After(row.Since) {
			row.Since = a.Since
		}
		if a.Successor != row.Successor {
			row.Successor = "(various)"
		}
	}
	slices.SortFunc(rows, func(a, b addressRow) int { return cmp.Or(cmp.Compare(a.Pool, b.Pool), a.Address.Compare(b.Address)) })
	return rows
}

func describeStanding(a vip.AddressStatus, node string) string {
	switch {
	case a.Holder == node && a.Eligible:
		return "holds it on " + a.Interface
	case a.Holder == node:
		return "holds it on " + a.Interface + ", though " + a.Eligibility
	case !a.Eligible:
		return "not eligible: " + a.Eligibility
	}
	return cmp.Or(a.Eligibility, "eligible")
}

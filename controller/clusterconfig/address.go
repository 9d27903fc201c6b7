package clusterconfig

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// unusable lists the networks in which no host has an address that others can reach. The first match counts.
var unusable = []struct {
	network netip.Prefix
	what    string
}{
	{netip.MustParsePrefix("0.0.0.0/8"), "in the reserved network 0.0.0.0/8"},
	{netip.MustParsePrefix("127.0.0.0/8"), "a loopback address"},
	{netip.MustParsePrefix("224.0.0.0/4"), "a multicast address"},
	{netip.MustParsePrefix("255.255.255.255/32"), "the broadcast address"},
	{netip.MustParsePrefix("::1/128"), "a loopback address"},
	{netip.MustParsePrefix("::/8"), "in the reserved network ::/8"},
	{netip.MustParsePrefix("fe80::/10"), "a link-local address"},
	{netip.MustParsePrefix("ff00::/8"), "a multicast address"},
}

// ParseIP reads an address of either family. Its error is a predicate, to follow the text.
func ParseIP(text string) (netip.Addr, error) {
	text = strings.TrimSpace(text)
	address, err := netip.ParseAddr(text)
	switch {
	case text == "":
		return address, errors.New("an address is missing")
	case strings.Contains(text, "/"):
		return address, errors.New("has a prefix length; list each address by itself")
	case strings.HasPrefix(text, "["):
		return address, errors.New("is in brackets; write the address alone")
	case err != nil && strings.Count(text, ":") > 1:
		return address, errors.New("is not an IPv6 address: eight groups of up to four hex digits, or fewer with one double colon")
	case err != nil:
		return address, errors.New("is not an IPv4 address: four numbers up to 255, without leading zeros")
	case address.Zone() != "":
		return address, errors.New("has a zone; write the address alone")
	case address.Is4In6():
		return address, fmt.Errorf("is an IPv4-mapped address; write %s", address.Unmap())
	}
	return address, nil
}

// parseAddress accepts what a host may use as its own address.
func parseAddress(text string) (netip.Addr, error) {
	address, err := ParseIP(text)
	if err != nil {
		return address, err
	}
	for _, u := range unusable {
		if u.network.Contains(address) {
			return address, errors.New("is " + u.what)
		}
	}
	return address, nil
}

func usableAddresses(texts []string) []netip.Addr {
	addresses := make([]netip.Addr, 0, len(texts))
	for _, text := range texts {
		if address, err := parseAddress(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

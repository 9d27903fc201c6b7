package clusterconfig

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"holdfast.dev/holdfast/controller/internal/usertext"
)

// Range is the addresses from First to Last. It may hold 2^64 and more, so nothing enumerates one.
type Range struct{ First, Last netip.Addr }

// String returns the form that parseRange reads.
func (r Range) String() string {
	if r.First == r.Last {
		return r.First.String()
	}
	return r.First.String() + "-" + r.Last.String()
}

// parseRange reads one address, two joined by a hyphen, or a CIDR.
func parseRange(text string) (Range, error) {
	first, last, joined := strings.Cut(text, "-")
	switch {
	case joined:
	case strings.Contains(text, "/"):
		block, err := parseBlock(text)
		if err != nil {
			return Range{}, err
		}
		first, last = block.First.String(), block.Last.String()
	default:
		address, err := parseAddress(text)
		return Range{address, address}, err
	}
	var r Range
	var err error
	if r.First, err = parseAddress(first); err != nil {
		return Range{}, fmt.Errorf("has a bad first address: %s %w", usertext.Quote(first), err)
	}
	if r.Last, err = parseAddress(last); err != nil {
		return Range{}, fmt.Errorf("has a bad last address: %s %w", usertext.Quote(last), err)
	}
	switch {
	case r.First.Is4() != r.Last.Is4():
		return Range{}, errors.New("has an IPv4 and an IPv6 end; write a range for each family")
	case r.Last.Less(r.First):
		return Range{}, errors.New("ends before it begins")
	}
	for _, u := range unusable {
		if (Ranges{r}).Contains(u.network.Addr()) {
			return Range{}, fmt.Errorf("includes %s, which is %s", u.network.Addr(), u.what)
		}
	}
	return r, nil
}

// parseBlock leaves out an end that is likely to be the address of the whole network, or its broadcast address.
// In IPv6 the former belongs to the network's routers (RFC 4291, 2.6.1), and there is no latter.
func parseBlock(text string) (Range, error) {
	prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
	switch {
	case err != nil:
		return Range{}, errors.New("is not a CIDR such as 192.168.1.224/28 or 2001:db8::100/120")
	case prefix != prefix.Masked():
		return Range{}, fmt.Errorf("does not begin its network, which is %s; write that, or a range FIRST-LAST", prefix.Masked())
	}
	block := Range{First: prefix.Addr()}
	last := block.First.AsSlice()
	for bit := prefix.Bits(); bit < block.First.BitLen(); bit++ {
		last[bit/8] |= 0x80 >> (bit % 8)
	}
	block.Last, _ = netip.AddrFromSlice(last)
	if prefix.IsSingleIP() {
		return block, nil
	}
	usualBits := 64
	if block.First.Is4() {
		usualBits = 24
	}
	if netip.PrefixFrom(block.First, usualBits).Masked().Addr() == block.First {
		block.First = block.First.Next()
	}
	if block.Last.Is4() && last[3] == 255 {
		block.Last = block.Last.Prev()
	}
	return block, nil
}

// Ranges is a set of addresses. Its ranges are in order, and neither overlap nor touch.
type Ranges []Range

func union(ranges ...Range) (set Ranges) {
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b Range) int { return a.First.Compare(b.First) }) {
		switch end := len(set) - 1; {
		case end < 0 || set[end].Last.Next().Less(r.First):
			set = append(set, r)
		case set[end].Last.Less(r.Last):
			set[end].Last = r.Last
		}
	}
	return set
}

func usableRanges(texts []string) Ranges {
	var ranges []Range
	for _, text := range texts {
		if r, err := parseRange(text); err == nil {
			ranges = append(ranges, r)
		}
	}
	return union(ranges...)
}

// from returns the ranges that do not end before an address.
func (set Ranges) from(address netip.Addr) Ranges {
	i, _ := slices.BinarySearchFunc(set, address, func(r Range, address netip.Addr) int { return r.Last.Compare(address) })
	return set[i:]
}

// Contains reports whether the address is in the set.
func (set Ranges) Contains(address netip.Addr) bool {
	rest := set.from(address)
	return len(rest) > 0 && !address.Less(rest[0].First)
}

// After returns the set's next address, and the zero one at its end. Its first comes after the zero address.
func (set Ranges) After(address netip.Addr) netip.Addr {
	next := address.Next()
	switch rest := set.from(next); {
	case len(rest) == 0:
		return netip.Addr{}
	case next.Less(rest[0].First):
		return rest[0].First
	}
	return next
}

// OfFamily returns the set's IPv6 addresses, or its IPv4 ones.
func (set Ranges) OfFamily(ipv6 bool) Ranges {
	later := set.from(netip.IPv6Unspecified()) // IPv4 sorts first
	if ipv6 {
		return later
	}
	return set[:len(set)-len(later)]
}

func (set Ranges) minus(other Ranges) (rest Ranges) {
	for _, r := range set {
		for _, cut := range other.from(r.First) {
			if r.Last.Less(cut.First) {
				break
			}
			if r.First.Less(cut.First) {
				rest = append(rest, Range{r.First, cut.First.Prev()})
			}
			r.First = cut.Last.Next()
		}
		if !r.Last.Less(r.First) {
			rest = append(rest, r)
		}
	}
	return rest
}

func (set Ranges) within(other Ranges) Ranges { return set.minus(set.minus(other)) }

func (set Ranges) plus(other Ranges) Ranges { return union(slices.Concat(set, other)...) }

func (set Ranges) texts() (texts []string) {
	for _, r := range set {
		texts = append(texts, r.String())
	}
	return texts
}

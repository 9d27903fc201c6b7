package clusterconfig

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"holdfast.dev/holdfast/controller/api/metalk8s/v1alpha1"
	"holdfast.dev/holdfast/healthcheck"
)

const defaultCheckPort = 443

// These limits and patterns are also in the schema.
const (
	shortestDuration, longestDuration = 10 * time.Millisecond, time.Hour

	maxDurationLength = 16
	maxInARow         = 1000
	maxHeaders        = 32
)

var (
	durationPattern    = regexp.MustCompile(`^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`)
	headerNamePattern  = regexp.MustCompile(`^[\w!#$%&'*+.^\x60|~-]+$`)
	headerValuePattern = regexp.MustCompile(`^[^\x00-\x08\x0a-\x1f\x7f]*$`)

	hostHeaderPattern = regexp.MustCompile(`^([\w.-]+|\[[[:xdigit:]:.]+\])(:[0-9]+)?$`)
	loopback          = netip.AddrFrom4([4]byte{127, 0, 0, 1})
)

func checkHealthcheck(check v1alpha1.HealthcheckSpec, f faults) {
	tuned := check.Interval != nil || check.Timeout != nil || check.Rise != nil || check.Fall != nil || check.Required
	switch {
	case check.HTTPGet != nil && check.TCPSocket != nil:
		f.add("tcpSocket", "", "excludes httpGet; set one of them")
	case check.HTTPGet != nil:
		checkHTTPGet(*check.HTTPGet, f.within("httpGet"))
	case check.TCPSocket != nil:
		checkEndpoint(check.TCPSocket.Host, int(check.TCPSocket.Port), f.within("tcpSocket"))
	case tuned:
		f.add("httpGet", "", "is missing; interval, timeout, rise, fall and required need it, or tcpSocket")
	}
	checkDuration("interval", check.Interval, f)
	checkDuration("timeout", check.Timeout, f)
	checkInARow("rise", check.Rise, f)
	checkInARow("fall", check.Fall, f)
}

func checkDuration(field string, text *string, f faults) {
	if text == nil {
		return
	}
	switch length, err := time.ParseDuration(*text); {
	case err != nil || len(*text) > maxDurationLength || !durationPattern.MatchString(*text):
		f.add(field, *text, "must be a time from 10ms to 1h with its unit, such as 500ms or 2s")
	case length < shortestDuration || length > longestDuration:
		f.add(field, *text, "is out of range: it must be from 10ms to 1h")
	}
}

func checkInARow(field string, count *int32, f faults) {
	if count != nil && (*count < 1 || *count > maxInARow) {
		f.add(field, fmt.Sprint(*count), fmt.Sprint("is out of range: it must be from 1 to ", maxInARow))
	}
}

func checkEndpoint(host string, port int, f faults) {
	if port < 1 || port > 65535 {
		f.add("port", strconv.Itoa(port), "is out of range: a port is from 1 to 65535")
	}
	if _, err := parseCheckHost(host); host != "" && err != nil {
		f.add("host", host, err.Error()+"; leave it out to check the node's own address")
	}
}

func parseCheckHost(text string) (netip.Addr, error) {
	host, err := parseAddress(text)
	switch {
	case text != strings.TrimSpace(text):
		return host, errors.New("has a space")
	case host == netip.IPv6Loopback(), host.Is4() && !host.IsMulticast():
		return host, nil
	}
	return host, err
}

// checkHTTPGet quotes nothing of a header, since even a faulty name may hold a secret: "Authorization: Bearer ...".
func checkHTTPGet(get v1alpha1.HTTPGetSpec, f faults) {
	checkEndpoint(get.Host, ptr.Deref(get.Port, defaultCheckPort), f)
	scheme := healthcheck.Scheme(get.Scheme)
	if scheme != "" && scheme != healthcheck.HTTP && scheme != healthcheck.HTTPS {
		f.add("scheme", get.Scheme, "must be HTTP or HTTPS")
	}
	if _, err := url.ParseRequestURI("/" + get.Path); err != nil {
		f.add("path", get.Path, "is not the path of a URL")
	}
	if len(get.HTTPHeaders) > maxHeaders {
		f.add("httpHeaders", "", fmt.Sprintf("has %d headers, but the limit is %d", len(get.HTTPHeaders), maxHeaders))
		return
	}
	isHost := func(header v1alpha1.HTTPHeader) bool { return strings.EqualFold(header.Name, "Host") }
	for i, header := range get.HTTPHeaders {
		switch f := f.within(fmt.Sprintf("httpHeaders[%d]", i)); {
		case !headerNamePattern.MatchString(header.Name):
			f.add("name", "", "must be a header's name, without a colon or a space")
		case !headerValuePattern.MatchString(header.Value):
			f.add("value", "", "has a line break or another control character")
		case isHost(header) && slices.ContainsFunc(get.HTTPHeaders[:i], isHost):
			f.add("name", "", "is a second Host; a request has one")
		case isHost(header) && !hostHeaderPattern.MatchString(header.Value):
			f.add("value", "", "must be a host's name or address, with an optional :PORT")
		}
	}
	if get.CABundle == nil {
		return
	}
	if scheme == healthcheck.HTTP {
		f.add("caBundle", "", "needs the scheme HTTPS")
	} else if _, err := healthcheck.ParseCABundle(*get.CABundle); err != nil {
		f.add("caBundle", "", err.Error())
	}
}

// implicitTarget is MetalK8s's check of its ingress. The kernel cannot forward ::1 to a pod's
// host port as it does 127.0.0.1, so where IPv4 plays no part the node's own address is asked.
func implicitTarget(addresses []netip.Addr, node Node) healthcheck.Target {
	host := loopback
	if node.IP.Is6() && !slices.ContainsFunc(addresses, netip.Addr.Is4) {
		host = node.IP
	}
	return healthcheck.Target{Scheme: healthcheck.HTTPS, Addr: netip.AddrPortFrom(host, defaultCheckPort), Path: "/healthz"}
}

// targets makes the checks of one plan. It maps each that has settings to the pool after which it is labelled.
type targets map[healthcheck.Target]string

// of takes a check that has no fault. The result is zero if there is nothing to probe.
func (labels targets) of(pool string, check v1alpha1.HealthcheckSpec, node Node) (target healthcheck.Target) {
	endpoint := func(host string, port int) netip.AddrPort {
		address, _ := netip.ParseAddr(host) // it may be empty
		return netip.AddrPortFrom(cmp.Or(address, node.IP, loopback), uint16(port))
	}
	switch get, socket := check.HTTPGet, check.TCPSocket; {
	case get != nil:
		target = healthcheck.Target{
			Scheme: cmp.Or(healthcheck.Scheme(get.Scheme), healthcheck.HTTPS),
			Addr:   endpoint(get.Host, ptr.Deref(get.Port, defaultCheckPort)),
			Path:   "/" + strings.TrimPrefix(get.Path, "/"), CABundle: ptr.Deref(get.CABundle, ""),
		}
		for _, header := range get.HTTPHeaders {
			target.Headers = target.Headers.With(header.Name, header.Value)
		}
	case socket != nil:
		target = healthcheck.Target{Scheme: healthcheck.TCP, Addr: endpoint(socket.Host, int(socket.Port))}
	default:
		return target
	}
	target.Interval, _ = time.ParseDuration(ptr.Deref(check.Interval, "0"))
	target.Timeout, _ = time.ParseDuration(ptr.Deref(check.Timeout, "0"))
	target.Rise, target.Fall = int(ptr.Deref(check.Rise, 0)), int(ptr.Deref(check.Fall, 0))
	if target != (healthcheck.Target{Scheme: target.Scheme, Addr: target.Addr, Path: target.Path}) {
		labels[target] = cmp.Or(labels[target], pool)
		target.Label = labels[target]
	}
	return target
}

package v1alpha1

// Addresses are checked by patterns, because CEL's isIP needs a recent server and bounded lists.
// Each pattern has a branch for IPv4, as lax as the original's "ipv4" format, which takes leading zeros and
// IPv6 with a dotted end. The IPv6 branch has a first group outside ::/8, fe80::/10 and ff00::/8, and then
// one alternative for each place of the "::". The types are aliases, so that the fields stay strings.

// IP is an IPv4 or IPv6 address, without a prefix length or a zone.
//
// +kubebuilder:validation:Pattern=`(?i)^(([0-9a-f:]+:)?(0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])\.){3}0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])|(0?[1-9a-f][0-9a-f]{2}|[1-9a-e][0-9a-f]{3}|f[0-9a-d][0-9a-f]{2}|fe[0-7c-f][0-9a-f])((:[0-9a-f]{1,4}){7}|(:[0-9a-f]{1,4}){0,6}::|:(:[0-9a-f]{1,4}){1,6}|(:[0-9a-f]{1,4}):(:[0-9a-f]{1,4}){1,5}|(:[0-9a-f]{1,4}){2}:(:[0-9a-f]{1,4}){1,4}|(:[0-9a-f]{1,4}){3}:(:[0-9a-f]{1,4}){1,3}|(:[0-9a-f]{1,4}){4}:(:[0-9a-f]{1,4}){1,2}|(:[0-9a-f]{1,4}){5}:(:[0-9a-f]{1,4})))$`
type IP = string

// HostIP is an IP, or the IPv6 loopback address.
//
// +kubebuilder:validation:Pattern=`(?i)^(([0-9a-f:]+:)?(0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])\.){3}0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])|(0?[1-9a-f][0-9a-f]{2}|[1-9a-e][0-9a-f]{3}|f[0-9a-d][0-9a-f]{2}|fe[0-7c-f][0-9a-f])((:[0-9a-f]{1,4}){7}|(:[0-9a-f]{1,4}){0,6}::|:(:[0-9a-f]{1,4}){1,6}|(:[0-9a-f]{1,4}):(:[0-9a-f]{1,4}){1,5}|(:[0-9a-f]{1,4}){2}:(:[0-9a-f]{1,4}){1,4}|(:[0-9a-f]{1,4}){3}:(:[0-9a-f]{1,4}){1,3}|(:[0-9a-f]{1,4}){4}:(:[0-9a-f]{1,4}){1,2}|(:[0-9a-f]{1,4}){5}:(:[0-9a-f]{1,4}))|((0{1,4}:){7}|(:|(0{1,4}:)+):(0{1,4}:)*)0{0,3}1)?$`
type HostIP = string

// IPRange is an IP, two joined by a hyphen, or a CIDR.
//
// +kubebuilder:validation:Pattern=`(?i)^ *((([0-9a-f:]+:)?(0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])\.){3}0*(25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])(/(3[0-2]|[12]?[0-9]) *$| *- *\b| *$)){1,2}|((0?[1-9a-f][0-9a-f]{2}|[1-9a-e][0-9a-f]{3}|f[0-9a-d][0-9a-f]{2}|fe[0-7c-f][0-9a-f])((:[0-9a-f]{1,4}){7}|(:[0-9a-f]{1,4}){0,6}::|:(:[0-9a-f]{1,4}){1,6}|(:[0-9a-f]{1,4}):(:[0-9a-f]{1,4}){1,5}|(:[0-9a-f]{1,4}){2}:(:[0-9a-f]{1,4}){1,4}|(:[0-9a-f]{1,4}){3}:(:[0-9a-f]{1,4}){1,3}|(:[0-9a-f]{1,4}){4}:(:[0-9a-f]{1,4}){1,2}|(:[0-9a-f]{1,4}){5}:(:[0-9a-f]{1,4}))(/(12[0-8]|1[01][0-9]|[1-9]?[0-9]) *$| *- *\b| *$)){1,2})$`
type IPRange = string

// Duration is a time with its unit, from 10ms to 1h.
//
// +kubebuilder:validation:MaxLength=16
// +kubebuilder:validation:Pattern=`^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$`
// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('10ms') && duration(self) <= duration('1h')",message="must be from 10ms to 1h"
type Duration = string

// NodeName is the name of a node.
//
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^[^\s,]+$`
type NodeName = string

package clusterconfig

import (
	"regexp"
	"strings"

	"holdfast.dev/holdfast/controller/internal/usertext"
)

// ProblemCode names a kind of fault. Codes are stable; messages are not.
type ProblemCode string

// The kinds of fault.
const (
	UnknownField     ProblemCode = "UnknownField"
	WrongType        ProblemCode = "WrongType"
	NoAddresses      ProblemCode = "NoAddresses"
	InvalidAddress   ProblemCode = "InvalidAddress"
	DuplicateAddress ProblemCode = "DuplicateAddress"
	TooManyAddresses ProblemCode = "TooManyAddresses"
	InvalidPoolName  ProblemCode = "InvalidPoolName"
	InvalidCheck     ProblemCode = "InvalidCheck"
	InvalidPlacement ProblemCode = "InvalidPlacement"
	NoMatchingNode   ProblemCode = "NoMatchingNode"
	NodeAddress      ProblemCode = "NodeAddress"
	// Kept is no fault of its own: it names what stays in force because of another.
	Kept ProblemCode = "Kept"
)

// Problem is a fault in a config that leaves the rest usable.
type Problem struct {
	Code ProblemCode `json:"code"`
	// Pool is empty for a fault outside any pool.
	Pool    string `json:"pool,omitempty"`
	Field   string `json:"field"`
	Value   string `json:"value,omitempty"`
	Message string `json:"message"`
}

// String returns one line that is safe to print.
func (p Problem) String() string {
	if p.Value == "" {
		return p.Field + ": " + p.Message
	}
	return p.Field + ": " + usertext.Quote(p.Value) + " " + p.Message
}

// structural faults can hide whole pools, as a wrong indentation or a cut-off file does.
func (p Problem) structural() bool {
	return p.Code == UnknownField || p.Code == WrongType || p.Code == NoAddresses || p.Code == InvalidPoolName
}

// covers reports whether the other problem lies in p's field.
func (p Problem) covers(other Problem) bool {
	return other.Field == p.Field || strings.HasPrefix(other.Field, p.Field+".")
}

// setting returns the field of the pool in which the fault lies, or "" for the pool as a whole.
func (p Problem) setting() string {
	rest, _ := strings.CutPrefix(p.Field, poolField(p.Pool)+".")
	for _, name := range poolFields {
		if rest == name || strings.HasPrefix(rest, name+".") || strings.HasPrefix(rest, name+"[") {
			return name
		}
	}
	return ""
}

const poolsField = "spec.workloadPlane.virtualIPPools"

func poolField(name string) string { return childField(poolsField, name) }

var plainKey = regexp.MustCompile(`^[A-Za-z0-9_-]{1,63}$`)

func childField(parent, key string) string {
	if !plainKey.MatchString(key) {
		return parent + "[" + usertext.Quote(key) + "]"
	}
	return strings.TrimPrefix(parent+"."+key, ".")
}

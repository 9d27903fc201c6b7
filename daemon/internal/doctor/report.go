// Package doctor looks for what would keep addresses from working on this host. It changes nothing.
package doctor

import "fmt"

// Level says how much a finding matters.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Skipped Level = "skipped"
	Warning Level = "warning" // may be intended
	Problem Level = "problem"
)

// Finding is the outcome of one check. Unless all is well, its message says what to do.
type Finding struct {
	Level Level `json:"level"`
	// Check is the name of a check, or the code of one of the daemon's warnings.
	Check   string `json:"check"`
	Message string `json:"message"`
}

// Report gathers findings. Its methods run the checks.
type Report []Finding

// Add appends a finding.
func (r *Report) Add(level Level, check, format string, arguments ...any) {
	*r = append(*r, Finding{level, check, fmt.Sprintf(format, arguments...)})
}

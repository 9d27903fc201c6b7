package healthcheck

// Verdict is what the recent probes of a target add up to.
type Verdict string

// The verdicts.
const (
	Checking  Verdict = "checking" // no verdict yet
	Healthy   Verdict = "healthy"
	Unhealthy Verdict = "unhealthy"
)

// tally turns numbered probe outcomes into a verdict.
type tally struct {
	rise, fall int
	verdict    Verdict
	newest     uint64 // number of the last probe counted
	against    int    // outcomes in a row that contradict the verdict
}

// count records the outcome of the probe that was started as the given number, from 1.
// Probes overlap, so one that ends after a later one has ended is old news and is not counted.
func (t *tally) count(number uint64, passed bool) (counted bool) {
	if number <= t.newest {
		return false
	}
	t.newest = number

	outcome, needed := Unhealthy, t.fall
	switch {
	case passed && t.verdict == Checking:
		outcome, needed = Healthy, 1
	case passed:
		outcome, needed = Healthy, t.rise
	}
	t.against++
	if outcome == t.verdict || t.against >= needed {
		t.verdict, t.against = outcome, 0
	}
	return true
}

// doubtful reports whether a failure awaits confirmation.
func (t *tally) doubtful() bool { return t.verdict != Unhealthy && t.against > 0 }

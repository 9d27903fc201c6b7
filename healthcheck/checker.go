package healthcheck

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// recheck is how soon a first failure is checked again, unless the target sets its own pace.
	recheck = 100 * time.Millisecond
	// maxOverlap bounds the sockets of a target that hangs, when its timeout is many intervals long.
	maxOverlap = 32
)

// Result is a target's verdict and its last probe.
type Result struct {
	Target  Target
	Verdict Verdict
	// Since is when the verdict was reached.
	Since time.Time
	// Time is when the last probe ended. It is zero before the first.
	Time    time.Time
	Latency time.Duration
	// Err is why the last probe failed, or nil.
	Err error
}

// Options hold a Checker's callbacks. They are optional, may run concurrently and must not block.
type Options struct {
	// OnVerdict reports each change of a verdict.
	OnVerdict func(Result)
	// OnProbe reports each probe that ended, even one too late to count.
	OnProbe func(target Target, latency time.Duration, err error)
}

// Checker runs one prober for each distinct target.
type Checker struct {
	options  Options
	newProbe func(Target) probe
	changed  chan struct{}

	mu      sync.Mutex // guards probers, and the result of each
	probers map[Target]*prober
}

type prober struct {
	target Target
	result Result
}

// New starts nothing.
func New(options Options) *Checker {
	return &Checker{options: options, newProbe: newProbe, changed: make(chan struct{}, 1)}
}

// SetTargets replaces the targets. Those that stay keep their verdict. It never blocks, and may be called before Run.
func (c *Checker) SetTargets(targets []Target) {
	c.mu.Lock()
	defer c.mu.Unlock()
	probers := make(map[Target]*prober, len(targets))
	for _, target := range targets {
		probers[target] = c.probers[target]
		if probers[target] == nil {
			probers[target] = &prober{target, Result{Target: target, Verdict: Checking}}
		}
	}
	c.probers = probers
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// Result returns what is known of a target. One that is not being probed is Checking.
func (c *Checker) Result(target Target) Result {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.probers[target]; p != nil {
		return p.result
	}
	return Result{Target: target, Verdict: Checking}
}

// Run probes until ctx ends.
func (c *Checker) Run(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	running := map[*prober]context.CancelFunc{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.changed:
		}
		c.mu.Lock()
		wanted := slices.Collect(maps.Values(c.probers))
		c.mu.Unlock()

		stale := running
		running = make(map[*prober]context.CancelFunc, len(wanted))
		for _, p := range wanted {
			if running[p] = stale[p]; running[p] == nil {
				ctx, cancel := context.WithCancel(ctx) //nolint:gosec // It is called below, once the target is stale.
				running[p] = cancel
				group.Go(func() { c.watch(ctx, p) })
			}
			delete(stale, p)
		}
		for _, cancel := range stale {
			cancel()
		}
	}
}

type outcome struct {
	number  uint64
	latency time.Duration
	err     error
}

// watch starts a probe every interval, whether or not the previous one has ended.
func (c *Checker) watch(ctx context.Context, p *prober) {
	var (
		probes         sync.WaitGroup
		started, ended uint64
		probe          = c.newProbe(p.target)
		outcomes       = make(chan outcome)
		tally          = tally{rise: cmp.Or(p.target.Rise, defaultRise), fall: cmp.Or(p.target.Fall, defaultFall), verdict: Checking}
	)
	defer probes.Wait()
	next := time.NewTimer(0)
	defer next.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-next.C:
			next.Reset(p.target.interval())
			if started-ended == maxOverlap {
				continue
			}
			started++
			number := started
			probes.Go(func() {
				begin := time.Now()
				err := probe(ctx)
				select {
				case outcomes <- outcome{number, time.Since(begin), err}:
				case <-ctx.Done():
				}
			})
		case o := <-outcomes:
			ended++
			if ctx.Err() != nil {
				return // the probe failed because we cancelled it
			}
			if c.options.OnProbe != nil {
				c.options.OnProbe(p.target, o.latency, o.err)
			}
			if !tally.count(o.number, o.err == nil) {
				continue
			}
			if tally.doubtful() && p.target.Interval == 0 && p.target.Fall == 0 {
				next.Reset(recheck)
			}
			c.record(p, tally.verdict, o)
		}
	}
}

func (c *Checker) record(p *prober, verdict Verdict, o outcome) {
	now := time.Now()
	c.mu.Lock()
	changed := p.result.Verdict != verdict
	if changed {
		p.result.Verdict, p.result.Since = verdict, now
	}
	p.result.Time, p.result.Latency, p.result.Err = now, o.latency, o.err
	result := p.result
	c.mu.Unlock()
	if changed && c.options.OnVerdict != nil {
		c.options.OnVerdict(result)
	}
}

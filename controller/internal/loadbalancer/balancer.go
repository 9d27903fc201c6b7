// Package loadbalancer lends addresses to Services of type LoadBalancer.
//
// The holder of the Lease assigns them, and a Service's status is the only record. Every node reads that back.
//
// An assignment takes two writes, each of which names the resource version that it was decided on. The first
// reserves the address in a condition. The second publishes it, and is decided only from a cache that shows that
// reservation and no rival. A cache sees writes in their order, so of two rivals the later always sees the earlier.
// Neither a stale cache nor a former holder that is still writing can therefore give one address out twice.
package loadbalancer

import (
	"context"
	"net/netip"
	"reflect"
	"sync"
	"time"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/controller/internal/frame"
	"holdfast.dev/holdfast/vip"
)

// Options are fixed for the life of a Balancer.
type Options struct {
	// Default says that Services without a class are ours too.
	Default bool
	// Stored are the loans that this node knew before it started.
	Stored []clusterconfig.Loan
	// NodeAddresses names the Node that publishes each address.
	NodeAddresses func() map[netip.Addr]string
	// Latest reads main's version past every cache. It is zero if there is no main.
	Latest func(context.Context) (vip.Version, error)
	// Status says who holds what.
	Status func(context.Context) (vip.Status, error)
	// OnChange says that Loans has news. It must not block.
	OnChange func()
}

// Balancer is the controller's state on one node.
type Balancer struct {
	options       Options
	configChanged signal

	mu     sync.Mutex
	config *config // nil until known
	loans  []clusterconfig.Loan
}

// config is what allocation needs of the ClusterConfig in force.
type config struct {
	version vip.Version
	lenders clusterconfig.Lenders
	// complete says that an address which is not lent was meant not to be.
	complete bool
	// room is how many addresses may be on loan.
	room int
}

// New starts nothing.
func New(options Options) *Balancer {
	return &Balancer{options: options, configChanged: newSignal(), loans: options.Stored}
}

// Kind returns the controller under a name.
func (b *Balancer) Kind(name string) frame.Kind {
	return frame.Kind{Name: name, Follow: b.follow, Lead: b.lead}
}

// Configure names the config to lend from. Nothing is assigned before the first call. It never blocks.
func (b *Balancer) Configure(d clusterconfig.Document) {
	next := configOf(d)
	b.mu.Lock()
	defer b.mu.Unlock()
	if !reflect.DeepEqual(next, b.config) {
		b.config = next
		b.configChanged.raise()
	}
}

func configOf(d clusterconfig.Document) *config {
	return &config{version: d.Version, lenders: d.Lenders(), complete: d.LendsAllIntended(), room: d.RoomForLoans()}
}

func (b *Balancer) currentConfig() *config {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.config
}

// Loans returns the assigned addresses in order, or the stored ones until the Services have been listed.
// The result must not be changed.
func (b *Balancer) Loans() []clusterconfig.Loan {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.loans
}

// signal wakes one goroutine. Raises that are not yet seen count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// restPerWork keeps a pass over all Services to a fifth of a core, however fast they change.
const restPerWork = 4

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// Package peers reads the offers of the other clusters, and knows how each is doing.
//
// Two annotations on the Lease carry the rest. The card tells peers who this cluster is. The roster tells the
// other nodes the peers' states, and the next holder when each lost peer's grace ends.
package peers

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"holdfast.dev/holdfast/controller/internal/export/offer"
)

const (
	// Label marks a peer's Secret. Its value is the peer's cluster id.
	Label           = "holdfast.dev/peer"
	kubeconfigField = "kubeconfig"
	// namespaceField names Holdfast's namespace in the peer, if that differs from ours.
	namespaceField = "namespace"

	cardAnnotation   = "holdfast.dev/cluster"
	rosterAnnotation = "holdfast.dev/peers"
	// maxRoster keeps the Lease writable, however many Secrets there are.
	maxRoster = 100
)

// NoClusterID says what a cluster without an id must do.
const NoClusterID = "this cluster has no id; set --cluster-id, or the chart's value clusterID"

// CheckID says why a text is no cluster id.
func CheckID(id string) error {
	if strings.Count(id, ".") > 1 || !offer.IsDomain(id) || !offer.IsLabelValue(id) {
		return errors.New("a cluster id is one DNS label in lower case, or two joined by a dot, of at most 63 characters in all")
	}
	return nil
}

// State is how a peer is doing.
type State string

// The states of a peer. Its offers are followed in the first two.
const (
	Connected State = "connected"
	// Partial means that a controller that runs here is off there or lacks its CRD, or that some offers are faulty.
	Partial     State = "partial"
	Connecting  State = "connecting"
	Unreachable State = "unreachable"
	Denied      State = "denied"
	// Inactive means that its API server answers, but its Holdfast does not work.
	Inactive State = "inactive"
	Invalid  State = "invalid"
)

// States lists every State.
func States() []State {
	return []State{Connected, Partial, Connecting, Unreachable, Denied, Inactive, Invalid}
}

// Status describes one peer's Secret.
type Status struct {
	ID      string    `json:"id"`
	Secret  string    `json:"secret"`
	State   State     `json:"state"`
	Since   time.Time `json:"since"`
	Message string    `json:"message,omitempty"`
	// Expires is when the endpoints of a peer that is not being followed go, or went.
	Expires time.Time `json:"expires,omitzero"`
}

// Followed says that the peer's offers are current.
func (s Status) Followed() bool { return s.State == Connected || s.State == Partial }

type card struct {
	ID     string        `json:"id"`
	Fronts []offer.Front `json:"controllers"`
	// NoCRD lists the fronts whose ServiceExport is not installed.
	NoCRD []offer.Front `json:"withoutCRD,omitempty"`
	// Paused says that nobody keeps the offers current.
	Paused bool `json:"paused,omitempty"`
}

// readCard returns the zero card unless there is a valid one.
func readCard(annotations map[string]string) (c card) {
	if json.Unmarshal([]byte(annotations[cardAnnotation]), &c) != nil || CheckID(c.ID) != nil {
		return card{}
	}
	return c
}

// Options are fixed for the life of a Set.
type Options struct {
	// ClusterID may be empty, and then no peer is read.
	ClusterID string
	// Namespace holds the Secrets, the offers and the Lease of that name.
	Namespace, Lease string
	// Fronts are those that are switched on.
	Fronts []offer.Front
	// Grace is how long a lost peer's endpoints stay.
	Grace time.Duration
	// Paused, if set, says that this node runs no controller for now.
	Paused func() bool
	// OnChange says that Statuses has news. It must not block.
	OnChange func()
}

// Set is the cluster set as one node knows it.
type Set struct {
	options Options

	mu     sync.Mutex
	roster []Status
	noCRD  map[offer.Front]bool
	// leading says that the roster is this node's own, and not the Lease's.
	leading bool
}

// NewSet starts nothing.
func NewSet(options Options) *Set { return &Set{options: options, noCRD: map[offer.Front]bool{}} }

// Statuses is sorted by id and Secret. The result must not be changed.
func (s *Set) Statuses() []Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.roster
}

// SetInstalled records whether a front's ServiceExport has its CRD.
func (s *Set) SetInstalled(front offer.Front, installed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.noCRD[front] = !installed
}

// ReadLease takes the roster from the Lease's annotations.
func (s *Set) ReadLease(annotations map[string]string) {
	var roster []Status
	_ = json.Unmarshal([]byte(annotations[rosterAnnotation]), &roster) // none is as good as an empty one
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.leading {
		s.replace(roster)
	}
}

// AnnotateLease brings the Lease's annotations up to date.
func (s *Set) AnnotateLease(annotations map[string]string) {
	paused := s.options.Paused != nil && s.options.Paused()
	s.mu.Lock()
	defer s.mu.Unlock()
	put := func(key string, value any, wanted bool) {
		if delete(annotations, key); wanted && len(s.options.Fronts) > 0 {
			text, _ := json.Marshal(value) // both types encode
			annotations[key] = string(text)
		}
	}
	if len(s.options.Fronts) == 0 {
		s.replace(nil)
	}
	noCRD := slices.DeleteFunc(slices.Clone(s.options.Fronts), func(f offer.Front) bool { return !s.noCRD[f] })
	put(cardAnnotation, card{s.options.ClusterID, s.options.Fronts, noCRD, paused}, s.options.ClusterID != "")
	put(rosterAnnotation, s.roster[:min(len(s.roster), maxRoster)], len(s.roster) > 0)
}

// lead sets the roster, which the Lease cannot change until follow is called.
func (s *Set) lead(roster []Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leading = true
	s.replace(roster)
}

func (s *Set) follow() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leading = false
}

func (s *Set) replace(roster []Status) {
	if !slices.Equal(roster, s.roster) {
		s.roster = roster
		s.options.OnChange()
	}
}

package election

import "time"

// catchUpPatience bounds how long a config that cannot be fetched holds back new claims.
const catchUpPatience = 2 * time.Second

// catchingUp is the state of fetching a newer config from a peer.
type catchingUp struct {
	wanted      Version
	behindUntil Time
	requestAt   Time
	requests    int
}

// newerPeers lists the reachable members whose config replaces ours.
func (m *Machine) newerPeers() (peers []*member) {
	for _, p := range m.members {
		if (p.present || p.vouched) && p.profile.Version.After(m.config.Version) {
			peers = append(peers, p)
		}
	}
	return peers
}

// noticeNewerConfig holds back claims, since an address that looks vacant may have been removed.
func (m *Machine) noticeNewerConfig(v Version) {
	if v.After(m.config.Version) && v.After(m.wanted) {
		m.wanted, m.behindUntil, m.requestAt, m.requests = v, m.now+catchUpPatience, m.now, 0
	}
}

func (m *Machine) catchUp() {
	if m.behindUntil != 0 && (!m.wanted.After(m.config.Version) || m.wake.due(m.now, m.behindUntil)) {
		m.behindUntil, m.viewStale = 0, true
	}
	if !m.wanted.After(m.config.Version) || !m.wake.due(m.now, m.requestAt) {
		return
	}
	if peers := m.newerPeers(); len(peers) > 0 {
		p := peers[m.requests%len(peers)]
		m.send(p, m.message(p, KindConfigRequest), m.requests >= streamAfterTries)
	}
	m.requestAt = m.now + min(firstRetry<<min(m.requests, 4), slowRetry)
	m.requests++
	m.wake.set(m.requestAt)
}

func (m *Machine) sendConfig(p *member) {
	if m.config.Version.UID == "" {
		return
	}
	msg := m.message(p, KindConfig)
	msg.Config = &Document{Version: m.config.Version, Text: m.config.Document}
	m.send(p, msg, true)
}

func (m *Machine) configHeard(d *Document) {
	if d.Version.After(m.config.Version) && (m.out.NewerConfig == nil || d.Version.After(m.out.NewerConfig.Version)) {
		m.out.NewerConfig = d
	}
}

package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"net/netip"
	"time"

	"holdfast.dev/holdfast/controller/clusterconfig"
	"holdfast.dev/holdfast/controller/zone"
	"holdfast.dev/holdfast/vip"
)

// State is all that a node remembers. Its JSON form passes between releases, and may only gain fields.
type State struct {
	Config Config             `json:"config"`
	Node   clusterconfig.Node `json:"node"`
	// Keys are in base64, the first in use.
	Keys []string `json:"keys"`
	// Bind is the address that gossip last used.
	Bind   netip.Addr `json:"bind"`
	Drain  Drain      `json:"drain"`
	Memory vip.Memory `json:"memory"`
	// Loans are the addresses assigned to Services, in order.
	Loans []clusterconfig.Loan `json:"loans,omitempty"`
	// Zones has the DNS names last known.
	Zones  []zone.Zone `json:"zones,omitempty"`
	Deaths Deaths      `json:"deaths,omitzero"`
	// History is oldest first.
	History []vip.Move `json:"history"`
}

// Config is the last good config.
type Config struct {
	// Document is an encoded clusterconfig.Document, or empty.
	Document []byte    `json:"document,omitempty"`
	Applied  time.Time `json:"applied,omitzero"`
}

// Drain is what `holdfast drain` asked for. The zero value means no drain.
type Drain struct {
	Since  time.Time `json:"since,omitzero"`
	Forced bool      `json:"forced,omitempty"`
}

// records maps each key in the file to the field that it holds.
func (s *State) records() map[string]any {
	return map[string]any{
		"config": &s.Config, "node": &s.Node, "keys": &s.Keys, "bind": &s.Bind,
		"drain": &s.Drain, "memory": &s.Memory, "history": &s.History, "loans": &s.Loans,
		"zones": &s.Zones, "deaths": &s.Deaths,
	}
}

// encode returns each record as its JSON after a checksum, since bbolt checks only its meta pages.
func (s State) encode() (map[string][]byte, error) {
	encoded := map[string][]byte{}
	for key, field := range s.records() {
		text, err := json.Marshal(field)
		if err != nil {
			return nil, err
		}
		encoded[key] = append(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(text)), text...)
	}
	return encoded, nil
}

func decodeRecord(record []byte, field any) error {
	if len(record) < crc32.Size || binary.BigEndian.Uint32(record) != crc32.ChecksumIEEE(record[crc32.Size:]) {
		return errors.New("wrong checksum")
	}
	return json.Unmarshal(record[crc32.Size:], field)
}

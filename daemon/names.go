package daemon

import (
	"reflect"
	"slices"

	"holdfast.dev/holdfast/controller/zone"
)

// readZones serves the controllers' names. Where they have none yet, as in an outage or in safe mode, the stored ones stay.
func (s *session) readZones() {
	if s.controller == nil {
		return
	}
	zones := s.controller.Zones()
	for i, z := range zones {
		if stored := slices.IndexFunc(s.state.Zones, func(o zone.Zone) bool { return o.Domain == z.Domain }); z.Hosts == nil && stored >= 0 {
			zones[i] = s.state.Zones[stored]
		}
	}
	if !reflect.DeepEqual(zones, s.state.Zones) {
		s.state.Zones = zones
		s.names.SetZones(zones)
		s.saver.soon.raise()
	}
}

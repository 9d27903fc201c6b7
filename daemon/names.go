package daemon

import (
	"maps"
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
		if stored := slices.IndexFunc(s.state.Zones, func(o zone.Zone) bool { return o.Domain == z.Domain }); !z.Known() && stored >= 0 {
			zones[i] = s.state.Zones[stored]
		}
	}
	switch {
	case !slices.EqualFunc(zones, s.state.Zones, sameButForServices):
		s.saver.soon.raise()
	case !slices.EqualFunc(zones, s.state.Zones, func(a, b zone.Zone) bool { return maps.Equal(a.Services, b.Services) }):
		s.saver.later.raise() // these follow every pod of every cluster
	default:
		return
	}
	s.state.Zones = zones
	s.names.SetZones(zones)
}

func sameButForServices(a, b zone.Zone) bool {
	return a.Domain == b.Domain && a.Known() == b.Known() && reflect.DeepEqual(a.Hosts, b.Hosts) && maps.Equal(a.Texts, b.Texts)
}

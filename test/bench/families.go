package main

// These rows run in either family, with the same targets.

func ipv6Rows() []row {
	shape := layout{ipv6: true}
	return []row{deathRow(shape), sigtermRow(shape), sigkillRow(shape), freezeRow(shape)}
}

// entitle marks the name and the event of an IPv6 row.
func (shape layout) entitle(name, event string) (string, string) {
	if shape.ipv6 {
		return name + "-ipv6", "IPv6: " + event
	}
	return name, event
}

func deathRow(shape layout) row {
	name, event := shape.entitle("death", "Holder's node dies")
	return row{
		name: name, event: event, show: []metric{outage}, series: facing(alone, shape, death),
		targets: []target{
			ratio("median ≤ 0.06 of MetalK8s's", outcome.median, outage, 0.06, seriesKey{name, metalK8s.String()}),
			atMost(outage, 250),
		},
	}
}

func sigtermRow(shape layout) row {
	name, event := shape.entitle("sigterm", "SIGTERM")
	return planned(name, event, facing(sideBySide, shape, terminate)...)
}

func sigkillRow(shape layout) row {
	name, event := shape.entitle("sigkill", "SIGKILL, no restart")
	return row{
		name: name, event: event, series: facing(sideBySide, shape, kill),
		show: []metric{twoHolders, outage}, targets: []target{neverTwo, atMost(outage, 150)},
	}
}

func freezeRow(shape layout) row {
	name, event := shape.entitle("freeze", "5 s freeze")
	return harmless(name, event, shape, freeze)
}

package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	beginFigures = "<!-- begin figures -->\n"
	endFigures   = "<!-- end figures -->"
	// A note on a run of some rows is their names between these, and then the run's description.
	notePrefix, noteSuffix = "Rows `", "`: "
	noteSeparator          = "`, `"
)

// withFigures returns the page with a run's rows between its two markers. Rows that did not run keep their
// figures. all gives the order, and run describes the run.
func withFigures(page string, all, ran []row, run, table string) (string, error) {
	head, rest, _ := strings.Cut(page, beginFigures)
	figures, tail, found := strings.Cut(rest, endFigures)
	if !found {
		return "", fmt.Errorf("it lacks the markers %q and %q", beginFigures, endFigures)
	}
	if len(ran) < len(all) {
		run, table = mergeNotes(figures, ran, run), mergeTables(all, figures, table)
	}
	return head + beginFigures + run + "\n\n" + table + endFigures + tail, nil
}

// mergeNotes adds a note on this run, and takes its rows out of the earlier ones.
func mergeNotes(figures string, ran []row, run string) string {
	var names, notes []string
	for _, r := range ran {
		names = append(names, r.name)
	}
	note := func(names []string, run string) {
		if len(names) > 0 {
			notes = append(notes, notePrefix+strings.Join(names, noteSeparator)+noteSuffix+run)
		}
	}
	before, _, hasTable := strings.Cut(figures, tableHeader)
	for paragraph := range strings.SplitSeq(before, "\n\n") {
		if rest, partial := strings.CutPrefix(paragraph, notePrefix); partial {
			list, earlier, _ := strings.Cut(rest, noteSuffix)
			note(slices.DeleteFunc(strings.Split(list, noteSeparator), func(name string) bool { return slices.Contains(names, name) }), earlier)
		} else if hasTable && paragraph != "" {
			notes = append(notes, paragraph)
		}
	}
	note(names, run)
	return strings.Join(notes, "\n\n")
}

func mergeTables(all []row, published, fresh string) string {
	order, lines := tableRows(published)
	added, freshLines := tableRows(fresh)
	for _, event := range added {
		if lines[event] == "" {
			order = append(order, event)
		}
	}
	maps.Copy(lines, freshLines)
	rank := func(event string) int { return slices.IndexFunc(all, func(r row) bool { return r.event == event }) }
	if !slices.ContainsFunc(order, func(event string) bool { return rank(event) < 0 }) {
		slices.SortFunc(order, func(a, b string) int { return rank(a) - rank(b) })
	}
	table, met := tableHeader, 0
	for _, event := range order {
		if table += lines[event]; !strings.Contains(lines[event], missedMark) {
			met++
		}
	}
	return table + tally(met, len(order))
}

// tableRows returns the events of a rendered table in order, and the lines of each.
func tableRows(text string) (events []string, lines map[string]string) {
	lines = map[string]string{}
	_, body, _ := strings.Cut(text, tableHeader)
	for line := range strings.Lines(body) {
		cells := strings.Split(line, "|")
		if len(cells) < 3 {
			break
		}
		if event := strings.TrimSpace(cells[1]); event != "" || len(events) == 0 {
			events = append(events, event)
		}
		lines[events[len(events)-1]] += line
	}
	return events, lines
}

package main

import (
	"fmt"
	"html"
	"math"
	"strings"
	"time"
)

// The chart's geometry, in pixels.
const (
	chartWidth = 760
	margin     = 20
	barsLeft   = 210
	barsWidth  = 420
	lineHeight = 22
	barHeight  = 15
)

// panel is a group of bars on one scale.
type panel struct {
	title, row string
	metric     metric
	programs   []program
}

func panels() []panel {
	all := []program{holdfast, tuned, metalK8s}
	at := func(interval time.Duration) []program {
		return []program{{interval: interval}, {keepalived: true, interval: interval}}
	}
	return []panel{
		{"The holder's node dies", "death", outage, all},
		{"The node dies, both at a 50 ms heartbeat", "death-50ms", outage, at(50 * time.Millisecond)},
		{"The node dies, both at a 10 ms heartbeat", "death-10ms", outage, at(10 * time.Millisecond)},
		{"The daemon is stopped", "sigterm", outage, all},
		{"The checked service fails (time until the address moves)", "check-503", movedAfter, all},
	}
}

func renderChart(measured results) string {
	var body strings.Builder
	y := 62
	for _, p := range panels() {
		y = p.draw(&body, y, measured)
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">
<title>How long clients are cut off, with Holdfast and with keepalived</title>
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
<text x="%[3]d" y="30" font-size="17" font-weight="bold">How long clients are cut off</text>
<text x="%[3]d" y="50" fill="#59636e">Bars show the median and lines the worst trial. Each group has its own scale. Shorter is better.</text>
%[4]s</svg>
`, chartWidth, y+margin/2, margin, body.String())
}

// draw returns where the next panel begins. One whose row has not run takes no room.
func (p panel) draw(out *strings.Builder, y int, measured results) int {
	longest := 0.0
	for _, program := range p.programs {
		worst := measured[seriesKey{p.row, program.String()}].worst(p.metric)
		if math.IsNaN(worst) {
			return y
		}
		if worst != endless {
			longest = max(longest, worst)
		}
	}
	length := func(v float64) float64 { return min(v/max(longest, 1), 1) * barsWidth }

	y += lineHeight + 4
	fmt.Fprintf(out, `<text x="%d" y="%d" font-weight="bold">%s</text>`+"\n", margin, y, html.EscapeString(p.title))
	for _, program := range p.programs {
		y += lineHeight
		o := measured[seriesKey{p.row, program.String()}]
		median, worst := o.median(p.metric), o.worst(p.metric)
		colour := "#0969da"
		if program.keepalived {
			colour = "#9aa4af"
		}
		fmt.Fprintf(out, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", barsLeft-10, y, html.EscapeString(program.String()))
		fmt.Fprintf(out, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/>`+"\n", barsLeft, y-12, max(length(median), 1), barHeight, colour)
		fmt.Fprintf(out, `<path d="M%.1f %.1fH%.1fm0 -4v8" fill="none" stroke="%s"/>`+"\n", barsLeft+length(median), float64(y)-4.5, barsLeft+length(worst), colour)
		fmt.Fprintf(out, `<text x="%.1f" y="%d">%s ms <tspan fill="#59636e">(%s)</tspan></text>`+"\n", barsLeft+length(worst)+8, y, number(median), number(worst))
	}
	return y + 6
}

package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
)

// printable spells out whatever a terminal would act on. Names and messages come from files, peers and checked servers.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// page gathers lines and aligned tables.
type page struct {
	text  bytes.Buffer
	table *tabwriter.Writer
}

func newPage() *page {
	p := &page{}
	p.table = tabwriter.NewWriter(&p.text, 0, 0, 2, ' ', 0)
	return p
}

// row adds a table row, with a dash for each empty cell.
func (p *page) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = printable(cmp.Or(cell, "-"))
	}
	_, _ = fmt.Fprintln(p.table, strings.Join(cells, "\t")) // a buffer cannot fail
}

// line adds a line, which ends any table.
func (p *page) line(text string) { _, _ = fmt.Fprintln(p.table, printable(text)) }

func (p *page) String() string {
	_ = p.table.Flush()
	return p.text.String()
}

func (p *page) print(out io.Writer) error {
	_, err := io.WriteString(out, p.String())
	return err
}

func printLine(out io.Writer, format string, arguments ...any) error {
	_, err := fmt.Fprintln(out, printable(fmt.Sprintf(format, arguments...)))
	return err
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// ago is empty for the zero time.
func ago(now, then time.Time) string {
	const day = 24 * time.Hour
	switch d := max(now.Sub(then), 0); {
	case then.IsZero():
		return ""
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds ago", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm ago", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh ago", d/time.Hour)
	default:
		return fmt.Sprintf("%dd ago", d/day)
	}
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1fms", d.Seconds()*1000) }

// count puts a number before a noun, in the plural unless it is 1.
func count(n int, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "s"):
		return fmt.Sprintf("%d %ses", n, noun)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Package prose helps to word messages.
package prose

import (
	"fmt"
	"strings"
)

// Some lists the first few of any number of things.
func Some[T any](things []T) string {
	const shown = 3
	var names []string
	for _, thing := range things[:min(shown, len(things))] {
		names = append(names, fmt.Sprint(thing))
	}
	if len(things) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(things)-shown)
	}
	return strings.Join(names, ", ")
}

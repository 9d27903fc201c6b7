// Package usertext puts what users wrote into messages.
package usertext

import (
	"strconv"
	"strings"
)

// Quote makes text short and inert.
func Quote(text string) string {
	const longest = 120
	if len(text) > longest {
		text = strings.ToValidUTF8(text[:longest], "") + "..."
	}
	return strconv.Quote(text)
}

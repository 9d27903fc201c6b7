package lab

import "testing"

// BothFamilies runs a test for IPv4 alone and for IPv6 alone, in parallel with each other and with other tests.
func BothFamilies(t *testing.T, test func(t *testing.T, l *Lab)) {
	t.Helper()
	t.Parallel()
	for _, stack := range []Stack{IPv4, IPv6} {
		t.Run(string(stack), func(t *testing.T) {
			t.Parallel()
			test(t, NewWith(t, stack))
		})
	}
}
